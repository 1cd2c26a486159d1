- name: wrong passwords bring a captcha, and then a ban
  steps:
    - &wrong
      send: POST /login
      body: {email: ann@example.com}
      upstream: 401
      times: 3
      expect: {status: 401, flagged: []}
    - {<<: *wrong, times: 7, expect: {status: 401, flagged: captcha}}
    - {send: POST /login, body: {email: ann@example.com}, expect: {status: 429, limit: lockout}}
    # The account's owner, somewhere else.
    - {send: POST /login, ip: 198.51.100.7, body: {email: ann@example.com}, expect: 200}
    - sleep: 15m
    - {send: POST /login, body: {email: ann@example.com}, expect: 200}

- name: right passwords use up nothing
  steps:
    - {send: POST /login, body: email=ann@example.com, times: 200, expect: {status: 200, flagged: []}}

- name: parallel guesses cannot outrun the limit
  steps:
    - together:
        - {<<: *wrong, upstream: {status: 401, takes: 1s}, times: 10, expect: 401}
        - {<<: *wrong, times: 40, expect: {limit: lockout}}
