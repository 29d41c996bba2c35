title: The window's edge
blurb: >-
  A fixed window forgets everything at its boundary, so a burst that straddles one spends two quotas
  back to back. A sliding window keeps its limit over every span of that length. With the same
  long-run rate, a token bucket allows one burst plus its refill, and a leaky bucket allows no burst
  at all.
focus: load
variants:
  - { slug: fixed, role: trap, label: Fixed window, policy: fixed }
  - { slug: sliding, role: cure, label: Sliding window, policy: sliding }
  - { slug: token, label: Token bucket, policy: token }
  - { slug: leaky, label: Leaky bucket, policy: leaky }
sliders:
  - { label: The burst starts at, file: scenario, path: callers.script.start, min: 1, max: 7, step: 0.25 }
  - { label: Size of the burst, file: scenario, path: callers.script.arrivals.burst.size, min: 50, max: 600, step: 10 }
