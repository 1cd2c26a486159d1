upstream: http://api
trusted_headers: X-User
identities: {key: header.X-Api-Key, user: header.X-User or bearer}
plans:
  pro: {header.X-Plan: pro}
  keyed: {key: "*"}
  vip: {user: alice}
  anonymous: {not: {key: "*"}}
exempt: {not: {query.slow: "1"}}
