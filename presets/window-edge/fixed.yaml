# Starts afresh every 5 seconds.
limits:
  - name: quota
    per: [ip]
    fixed_window: { limit: 100, window: 5s }
