name: shop

# Cut off, a proxy admits everything.
fleet:
  cluster: weir-ledger
  on_failure: open

limits:
  - name: service
    token_bucket: { rate: 100/s, burst: 50 }
