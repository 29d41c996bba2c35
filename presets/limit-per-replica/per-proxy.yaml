# Every proxy has a bucket of its own.
limits:
  - name: service
    token_bucket: { rate: 100/s, burst: 50 }
