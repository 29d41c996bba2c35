limits:
  - name: quota
    per: [ip]
    leaky_bucket: { rate: 100/5s }
