title: A limit per replica
blurb: >-
  Five proxies run the same policy, and each grants the whole limit, so the service gets five times
  what it was promised. In a fleet they lease their parts of one limit from a ledger, with no round
  trip for most requests. When the ledger goes down, each proxy can keep to its share, let everything
  through or refuse everything.
focus: load
variants:
  - { slug: per-proxy, role: trap, label: Each proxy on its own, policy: per-proxy }
  - { slug: share, role: cure, label: A fleet that keeps to shares, policy: share }
  - { slug: open, label: A fleet that fails open, policy: open }
  - { slug: closed, label: A fleet that fails closed, policy: closed }
sliders:
  - { label: Proxies, file: scenario, path: proxies.count, min: 1, max: 20, step: 1 }
  - { label: Demand, file: scenario, path: callers.callers.arrivals.poisson, min: 50, max: 1200, step: 50 }
