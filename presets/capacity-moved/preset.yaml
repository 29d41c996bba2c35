title: The capacity moved
blurb: >-
  The limit was right until the upstream lost half its workers. Then its queue outgrows the callers'
  timeout, every reply goes to someone who has left, and retries keep it that way even after the
  workers return. An adaptive limit follows the latency down and back up; a breaker also recovers,
  but refuses everyone while it is open.
focus: load
variants:
  - { slug: static, role: trap, label: Static limit, policy: static }
  - { slug: adaptive, role: cure, label: Adaptive limit, policy: adaptive }
  - { slug: breaker, label: Breaker, policy: breaker }
sliders:
  - { label: Workers left, file: scenario, path: faults.0.pool, min: 2, max: 40, step: 2 }
  - { label: Demand, file: scenario, path: callers.callers.arrivals.poisson, min: 100, max: 1000, step: 50 }
  - { label: Static limit, file: policy, path: limits.service.token_bucket.rate, min: 200, max: 1000, step: 20 }
