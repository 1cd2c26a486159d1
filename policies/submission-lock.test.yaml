- name: the second click waits for the first
  steps:
    - together:
        - &click
          send: POST /checkout
          headers: {Cookie: session=a}
          upstream: {takes: 2s}
          expect: {status: 200, after: 2s}
        - {<<: *click, expect: {status: 200, after: 4s}}
        - {<<: *click, headers: {Cookie: session=b}}

- name: it gives up after ten seconds
  steps:
    - together:
        - {<<: *click, upstream: {takes: 50s}, expect: 200}
        - sleep: 30s
        - {<<: *click, expect: {status: 409, limit: checkout, after: 10s}}
    - *click
