upstream: http://api
plans:
  early: {plan: late}
  late: {ip: 10.0.0.0/33}
  empty: {}
  word: pro
deny: {jwt.sub: "", global: x}
limits:
  api: {rate: 1/s, when: {plan: lat}, unless: {heder.X-Debug: "*"}}
routes:
  - {match: /a, when: {body.kind: x, path.id: 1}, limits: api}
  - {match: /a}
  - {match: /a, when: {method: GET}}
