# Bounds how many are in flight.
# This one has no headroom, so it refuses a
# few even while the service is healthy.
limits:
  - name: bulkhead
    concurrency: { limit: 100 }
