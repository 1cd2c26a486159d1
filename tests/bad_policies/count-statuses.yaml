upstream: http://127.0.0.1:3000
limits:
  attempts: {rate: 3/min, count: 5}
  words: {rate: 3/min, count: [401, unauthorized, 6xx]}
  none: {rate: 3/min, count: []}
always: [attempts, words, none]
