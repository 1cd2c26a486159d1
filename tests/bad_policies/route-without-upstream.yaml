upstreams:
  search: http://search:9200
routes:
  - {match: /search, upstream: search}
  - {match: /other}
