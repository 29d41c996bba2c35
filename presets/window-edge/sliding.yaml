# At most 100 in any 5 seconds.
limits:
  - name: quota
    per: [ip]
    sliding_window: { limit: 100, window: 5s }
