# Reserve an estimate, then settle at the
# cost that the reply reports.
keys:
  account: { header: x-account, show: true }

costs:
  shards: { estimate: 1, response_header: x-shards }

limits:
  - name: shards
    per: [account]
    cost: shards
    token_bucket: { rate: 36000/h, burst: 200 }
