# Holds the service at its capacity.
limits:
  - name: service
    token_bucket: { rate: 2000/s, burst: 5 }
