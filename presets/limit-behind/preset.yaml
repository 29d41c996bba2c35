title: A limit behind you
blurb: >-
  The API that you call has a limit of its own, and a batch job runs straight into it. Forwarding its
  429s leaves every caller to keep knocking; backing off on its behalf ends the knocking, but only
  after the first refusal. Pacing calls just under the limit turns the refusals into a wait.
focus: load
variants:
  - { slug: forward, role: trap, label: Forward its 429s, policy: forward }
  - { slug: pace, role: cure, label: Pace under its limit, policy: pace }
  - { slug: back-off, label: Back off on its behalf, policy: back-off }
sliders:
  - { label: Batch, file: scenario, path: callers.batch.arrivals.burst.size, min: 100, max: 1000, step: 50 }
  - { label: Pace, file: policy, path: limits.partner.leaky_bucket.rate, min: 20, max: 80, step: 1 }
