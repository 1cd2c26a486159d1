# Free and paid plans. All of a customer's keys share its rate and its monthly quota.
upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-redis://127.0.0.1:6379}

tables:
  # Export this from your database. It holds digests, so it gives no key away,
  # and it is read again whenever it changes.
  account: {file: saas-accounts.csv, by: header.X-Api-Key, hash: sha256}

plans:
  enterprise: {account.plan: enterprise}
  pro: {account.plan: pro}

limits:
  flood: {rate: 200/s, burst: 400} # by address
  api:
    by: account.org
    missing: reject # 401 for a key that is not in the table
    rate: 60/min # the free plan
    plans: {pro: 600/min, enterprise: 6000/min}
  monthly:
    by: account.org
    missing: reject
    rate: 10k/month
    calendar: UTC # starts afresh on the first of the month
    plans: {pro: 1M/month, enterprise: unlimited}
    headers: {suffix: month} # X-RateLimit-Remaining-Month

always: [flood]

# Customers can look up what they have left, without spending it.
usage_path: /rate_limit

routes:
  - match: GET /health
  - match: /*
    limits: [api, monthly]
