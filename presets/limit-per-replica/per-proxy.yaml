# Every proxy has a bucket of its own.
limits:
  - name: service
    token_bucket: { rate: 200/s, burst: 100 }
