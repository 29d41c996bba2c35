# Tells everyone when the next token is due.
limits:
  - name: tickets
    token_bucket: { rate: 100/s, burst: 100 }
    spread: 0s
