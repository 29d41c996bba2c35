# Finds its own level from latency.
limits:
  - name: service
    adaptive: {}
