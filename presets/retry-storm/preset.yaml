title: Retry storm
blurb: >-
  The limiter holds the service at its capacity, so the service's own dashboard looks perfect. But a
  refusal is not the end of a request: it comes back, and when several layers each retry, it comes
  back multiplied. Callers who wait as they are told stop the blow-up, though no retry can create
  capacity, so a lasting surplus must still give up.
focus: load
variants:
  - { slug: storm, role: trap, label: Every refusal brings three retries, policy: limit, retry: storm }
  - { slug: obedient, role: cure, label: Callers obey the stated time, policy: limit, retry: obedient }
  - { slug: bounded, label: Three retries for each request, policy: limit, retry: bounded }
  - { slug: no-retries, label: No retries, policy: limit, retry: none }
sliders:
  - { label: Surge, file: scenario, path: callers.surge.arrivals.steady, min: 0, max: 1200, step: 50 }
  - { label: Limit, file: policy, path: limits.service.token_bucket.rate, min: 1800, max: 3000, step: 50 }
