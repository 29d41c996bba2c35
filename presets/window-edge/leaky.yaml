# One every 50 ms; the next few wait.
limits:
  - name: quota
    per: [ip]
    leaky_bucket: { rate: 100/5s }
