# Callers get 202 and poll. To run it in Envoy, give it a ledger: `weir run --store FILE`.
keys:
  account: { header: x-api-key }

limits:
  - name: reports
    concurrency: { limit: 10 }
    defer: { fair: account }
