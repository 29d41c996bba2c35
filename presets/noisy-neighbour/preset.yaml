title: Noisy neighbour
blurb: >-
  One shared limit protects the service but not its tenants: capacity goes to whoever asks most
  often, and the quiet tenant is refused as readily as the flood. A limit for each tenant isolates
  them, but strands the share that one does not use. A fair queue serves the quiet tenant in full and
  gives the noisy one all the rest.
focus: groups
variants:
  - { slug: shared, role: trap, label: One shared limit, policy: shared }
  - { slug: fair, role: cure, label: A fair queue, policy: fair }
  - { slug: per-tenant, label: Limits for each tenant and user, policy: per-tenant }
sliders:
  - { label: Noisy tenant, file: scenario, path: callers.noisy.arrivals.poisson, min: 0, max: 3000, step: 50 }
  - { label: Quiet tenant, file: scenario, path: callers.quiet.arrivals.poisson, min: 5, max: 100, step: 5 }
