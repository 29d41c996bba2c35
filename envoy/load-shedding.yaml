# Keeps a shop taking orders when its backend is overloaded, by dropping other work first.
#
#   weir run envoy/load-shedding.yaml --upstream 127.0.0.1:8080
name: load-shedding

# A health check that was shed would take a working backend out of service.
exempt: { path: /healthz }

limits:
  # Follows the backend's latency and failures, so it needs no tuning when capacity moves.
  - name: backend
    adaptive: { max: 100 }
    queue:
      wait: 1s
      size: 50
      # Highest first; anything else comes last. A full queue drops from the bottom.
      priority:
        - { prefix: /checkout }
        - { prefix: [/cart, /products] }

  # Reports are slow. They get a few places at most, even when all is well.
  - name: reports
    match: { prefix: /reports }
    concurrency: { limit: 4 }

  # The shop works without recommendations, so when they fail, stop asking for a while.
  - name: recommendations
    match: { prefix: /recommendations }
    breaker: { slow: 2s }
