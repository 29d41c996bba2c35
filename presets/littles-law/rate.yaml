# Bounds how often requests start.
limits:
  - name: rate
    token_bucket: { rate: 100/s, burst: 100 }
