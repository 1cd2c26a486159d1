upstream: http://api
plans: {pro: {ip: 10.0.0.1}, free: {ip: 10.0.0.2}}
limits:
  api: {rate: 9/s, plans: {pro: {concurrent: 2}, free: {burst: 5}, por: 1/s}}
  jobs: {concurrent: 1, plans: {pro: 5/s}}
  heavy: {rate: 9/s, cost: 5, plans: {free: 2/s}}
always: [api, jobs, heavy]
