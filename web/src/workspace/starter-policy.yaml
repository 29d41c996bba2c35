name: shop
exempt: { path: /healthz }

limits:
  # No more at once than the pool holds.
  # The rest wait their turn, briefly.
  - name: backend
    concurrency: { limit: 50 }
    queue: { wait: 200ms }

  # Five at once, then one a second.
  - name: per-caller
    per: [ip]
    token_bucket: { rate: 1/s, burst: 5 }
