title: Flash crowd
blurb: >-
  A crowd arrives at once, and every caller in it obeys Retry-After. Told the same time, they return
  together, collide again and run out of attempts, and then the service sits idle. Give each a
  different time, spread over the capacity to come, and the same limit serves them all.
focus: load
variants:
  - { slug: same-time, role: trap, label: All told the same time, policy: same-time }
  - { slug: spread, role: cure, label: Times spread out, policy: spread }
sliders:
  - { label: Crowd, file: scenario, path: callers.crowd.arrivals.burst.size, min: 100, max: 3000, step: 100 }
  - { label: Attempts each, file: scenario, path: callers.crowd.retry.attempts, min: 1, max: 10, step: 1 }
  - { label: Limit, file: policy, path: limits.tickets.token_bucket.rate, min: 50, max: 500, step: 10 }
