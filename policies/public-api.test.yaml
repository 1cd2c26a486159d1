- name: only the health check needs no key
  steps:
    - {send: GET /health, expect: 200}
    - {send: GET /v1/items, expect: 401}

- name: an export counts as 20 requests, however the key is sent
  steps:
    - {send: POST /v1/exports, headers: {X-Api-Key: a}, times: 30, expect: 200}
    - {send: "GET /v1/items?api_key=a", expect: {status: 429, limit: api}}
    - {send: "GET /v1/items?api_key=b", expect: 200}

- name: a new key does not get past the flood limit
  steps:
    - {send: GET /v1/items, headers: {X-Api-Key: a}, times: 100, expect: 200}
    - {send: GET /v1/items, headers: {X-Api-Key: b}, expect: {limit: flood}}
