# Opens when most replies are slow.
limits:
  - name: service
    breaker: { slow: 300ms, window: 1s, open_for: 1s }
