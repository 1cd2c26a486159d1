- name: a burst is passed on evenly, and what cannot be served in time is refused at once
  steps:
    - together:
        - {send: GET /, expect: {status: 200, after: 0s}}
        - {send: GET /, expect: {status: 200, after: 50ms}}
        - {send: GET /, times: 38, expect: 200}
        - {send: GET /, expect: {status: 200, after: 2s}}
        - {send: GET /, times: 20, expect: {status: 503, limit: pace, after: 0s}}

- name: one client cannot keep the queue full
  steps:
    - {send: GET /, times: 300, expect: 200}
    - {send: GET /, expect: {limit: client}}
    - {send: GET /, ip: 198.51.100.7, expect: 200}
