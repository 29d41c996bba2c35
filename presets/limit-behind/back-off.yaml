limits:
  - name: partner
    upstream_backoff: {}
