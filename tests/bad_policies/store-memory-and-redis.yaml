upstream: http://127.0.0.1:3000
store:
  memory: {max_budgets: 10k}
  url: redis://cache
