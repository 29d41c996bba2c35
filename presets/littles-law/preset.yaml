title: Little's law
blurb: >-
  Requests in flight are their rate times how long each takes. When the upstream slows down, the rate
  has not changed, so a rate limit sees nothing while requests pile up past the pool, until every
  reply comes after its caller has left. A bulkhead limits what is in flight, so it refuses some at
  once and the rest are served in time.
focus: in_flight
variants:
  - { slug: rate, role: trap, label: Rate limit, policy: rate }
  - { slug: bulkhead, role: cure, label: Bulkhead, policy: bulkhead }
sliders:
  - { label: Slowdown, file: scenario, path: faults.0.slowdown, min: 1, max: 3, step: 0.25 }
  - { label: Demand, file: scenario, path: callers.callers.arrivals.steady, min: 10, max: 200, step: 10 }
  - { label: Bulkhead, file: policy, path: limits.bulkhead.concurrency.limit, min: 20, max: 300, step: 10 }
