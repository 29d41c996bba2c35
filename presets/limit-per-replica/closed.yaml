name: shop

# Cut off, a proxy refuses everything.
fleet:
  cluster: weir-ledger
  on_failure: closed

limits:
  - name: service
    token_bucket: { rate: 100/s, burst: 50 }
