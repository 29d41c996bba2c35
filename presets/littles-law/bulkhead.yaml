# Bounds how many are in flight.
limits:
  - name: bulkhead
    concurrency: { limit: 100 }
