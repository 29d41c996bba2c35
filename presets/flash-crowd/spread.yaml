# Tells each caller a time of its own.
limits:
  - name: tickets
    token_bucket: { rate: 100/s, burst: 100 }
    spread: 30s # the default
