# Save this file and all three Envoys apply it at once.
name: demo
fleet: { cluster: weir-ledger }
limits:
  # Each caller gets five requests at once from the three together, then one every ten seconds.
  - name: per-caller
    per: [ip]
    token_bucket: { rate: 6/m, burst: 5 }
