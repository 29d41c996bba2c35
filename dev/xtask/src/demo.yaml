# Save this file and Envoy applies it at once.
name: demo
limits:
  # Each caller gets five requests at once, then one every ten seconds.
  - name: per-caller
    per: [ip]
    token_bucket: { rate: 6/m, burst: 5 }
