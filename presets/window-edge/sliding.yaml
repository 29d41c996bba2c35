limits:
  - name: quota
    per: [ip]
    sliding_window: { limit: 100, window: 5s }
