# 100 at once, then 20 a second.
limits:
  - name: quota
    per: [ip]
    token_bucket: { rate: 100/5s, burst: 100 }
