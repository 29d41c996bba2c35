# First come, first served.
limits:
  - name: service
    token_bucket: { rate: 100/s, burst: 10 }
