# The same limit; only the callers differ.
limits:
  - name: service
    token_bucket: { rate: 200/s, burst: 50 }
