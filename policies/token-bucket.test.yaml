- name: ten at once, and then one a second
  steps:
    - {send: GET /, times: 10, expect: 200}
    - {send: GET /, expect: {status: 429, limit: api}}
    - sleep: 1s
    - {send: GET /, expect: 200}
    - {send: GET /, expect: 429}

- name: the bucket never holds more than ten
  steps:
    - {send: GET /, expect: 200}
    - sleep: 1h
    - {send: GET /, times: 10, expect: 200}
    - {send: GET /, expect: 429}
