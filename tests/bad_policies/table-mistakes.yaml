upstream: http://api
tables:
  rows: {file: table-rows.csv, by: bearer}
  hashed: {file: table-good.csv, by: bearer, hash: sha256}
  circle: {file: table-good.csv, by: circle.org}
  header: {file: table-absent.csv, by: bearer}
  account: {file: table-good.csv, by: bearer}
limits:
  api: {rate: 1/s, by: account.ogr}
always: api
