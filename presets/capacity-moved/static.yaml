# Just under what the whole pool can do.
limits:
  - name: service
    token_bucket: { rate: 760/s, burst: 40 }
