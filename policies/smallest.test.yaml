- name: an address gets 100 requests a minute
  steps:
    - {send: GET /, times: 100, expect: 200}
    - {send: GET /, expect: {status: 429, limit: api, headers: {Retry-After: 60}}}
    - {send: GET /, ip: 198.51.100.7, expect: 200}
    - sleep: 59s
    - {send: GET /, expect: 429}
    - sleep: 1s
    - {send: GET /, expect: 200}
