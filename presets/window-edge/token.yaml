limits:
  - name: quota
    per: [ip]
    token_bucket: { rate: 100/5s, burst: 100 }
