name: shop

# Cut off, each proxy keeps to its share.
fleet:
  cluster: weir-ledger
  on_failure: share

limits:
  - name: service
    token_bucket: { rate: 100/s, burst: 50 }
