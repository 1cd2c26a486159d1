- name: tokens are reserved, and then settled by the answer
  steps:
    - &chat
      send: POST /v1/chat/completions
      headers: {Authorization: Bearer a}
      body: {max_tokens: 30000}
      upstream: {body: {usage: {total_tokens: 150}}, takes: 20s}
      expect: {status: 200, headers: {X-RateLimit-Remaining-Tokens: 10000}}
    - {<<: *chat, expect: {status: 200, headers: {X-RateLimit-Remaining-Tokens: 9850}}}

- name: a reserve holds while its request runs
  steps:
    - together:
        - {<<: *chat, expect: 200}
        - {<<: *chat, expect: {status: 429, limit: tokens}}

- name: a request needs a key
  steps:
    - {send: GET /v1/models, expect: 401}
