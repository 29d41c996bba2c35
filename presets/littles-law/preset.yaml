title: Little's law
blurb: >-
  Requests in flight are their rate times how long each takes. When the upstream slows down, the rate
  has not changed, so a rate limit sees nothing while threads, connections and memory pile up. A
  bulkhead limits what is in flight, and so admits less by itself as the service slows.
focus: in_flight
variants:
  - { slug: rate, role: trap, label: Rate limit, policy: rate }
  - { slug: bulkhead, role: cure, label: Bulkhead, policy: bulkhead }
sliders:
  - { label: Slowdown, file: scenario, after: "slowdown:", min: 1, max: 5, step: 0.5 }
  - { label: Demand, file: scenario, after: "steady:", unit: /s, min: 10, max: 200, step: 10 }
  - { label: Bulkhead, file: policy, after: ["concurrency:", "limit:"], min: 20, max: 300, step: 10 }
