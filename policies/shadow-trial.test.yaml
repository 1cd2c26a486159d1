- name: the tighter limit is only recorded
  steps:
    - {send: GET /, times: 20, expect: {status: 200, shadowed: []}}
    - {send: GET /, times: 80, expect: {status: 200, shadowed: tighter}}
    - {send: GET /, expect: {status: 429, limit: api}}
