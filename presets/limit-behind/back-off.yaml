# After a 429, refuse until its stated time.
limits:
  - name: partner
    upstream_backoff: {}
