title: What callers can do
blurb: >-
  Scheduled jobs all fire on the same tick, and ask for more than the limit allows. Immediate retries
  multiply the load and gain almost nothing; plain back-off returns in waves; jitter finds the
  capacity between the waves. A retry budget and self-throttling serve fewer, but keep the load near
  or below the original demand.
focus: load
variants:
  - { slug: immediate, role: trap, label: Retry at once, policy: limit, retry: immediate }
  - { slug: jitter, role: cure, label: Back-off with jitter, policy: limit, retry: jitter }
  - { slug: backoff, label: Back-off, policy: limit, retry: backoff }
  - { slug: budget, label: A retry budget, policy: limit, retry: budget }
  - { slug: throttle, label: Self-throttling, policy: limit, retry: throttle }
sliders:
  - { label: Jobs on each tick, file: scenario, path: callers.jobs.arrivals.burst.size, min: 200, max: 4000, step: 100 }
  - { label: Limit, file: policy, path: limits.service.token_bucket.rate, min: 50, max: 600, step: 10 }
