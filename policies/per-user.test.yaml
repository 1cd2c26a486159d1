- name: reads and writes are counted apart, for each user
  steps:
    - {send: GET /, ip: 127.0.0.1, headers: &ann {X-User-Id: ann}, times: 5, expect: 200}
    - {send: GET /, ip: 127.0.0.1, headers: *ann, expect: {limit: reads}}
    - {send: PUT /, ip: 127.0.0.1, headers: *ann, times: 5, expect: 200}
    - {send: PUT /, ip: 127.0.0.1, headers: *ann, expect: {limit: writes}}
    - {send: GET /, ip: 127.0.0.1, headers: {X-User-Id: bob}, expect: 200}

- name: a stranger cannot make up a user
  steps:
    - {send: GET /, headers: {X-User-Id: one}, times: 5, expect: 200}
    - {send: GET /, headers: {X-User-Id: another}, expect: 429}
