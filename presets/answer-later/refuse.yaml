# Whoever finds the service full is told to come back.
limits:
  - name: reports
    concurrency: { limit: 10 }
