upstream: http://127.0.0.1:3000
limits:
  request: {rate: 1k/min, cost: 9, settle: body.usage.total_tokens}
  dangling: {rate: 1k/min, cost: 9, settle: json.a +}
  product: {rate: 1k/min, cost: 9, settle: json.a * 2}
  header: {rate: 1k/min, cost: 9, settle: header.}
  path: {rate: 1k/min, cost: 9, settle: "json.choices[0].tokens"}
  hidden: {rate: 1k/min, cost: 9, settle: bytes or header.X-Cost}
always: [request, dangling, product, header, path, hidden]
