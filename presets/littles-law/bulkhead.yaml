limits:
  - name: bulkhead
    concurrency: { limit: 100 }
