- name: the free plan has 60 requests a minute
  steps:
    - {send: GET /items, headers: {X-Api-Key: sample-hobby}, times: 60, expect: 200}
    - {send: GET /items, headers: {X-Api-Key: sample-hobby}, expect: {status: 429, limit: api}}

- name: a customer's keys share its quota, which starts afresh each month
  steps:
    - {send: GET /items, headers: {X-Api-Key: sample-acme-1}, times: 100, expect: 200}
    - send: GET /items
      headers: {X-Api-Key: sample-acme-2}
      expect: {headers: {X-RateLimit-Remaining-Month: 999899}}
    - sleep: 31d
    - send: GET /items
      headers: {X-Api-Key: sample-acme-2}
      expect: {headers: {X-RateLimit-Remaining-Month: 999999}}

- name: the enterprise plan has no quota
  steps:
    - send: GET /items
      headers: {X-Api-Key: sample-globex}
      expect: {status: 200, headers: {X-RateLimit-Limit-Month: null}}

- name: an invented key is turned away
  steps:
    - {send: GET /items, headers: {X-Api-Key: invented}, expect: 401}
