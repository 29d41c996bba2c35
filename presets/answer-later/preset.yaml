title: Refuse, hold or defer
blurb: >-
  At month's end, everyone asks for a report at once: two minutes of work. Refused callers retry and
  give up while the service goes idle. Holding them helps only for as long as they will wait. Taken
  as jobs, every report is made, with no retry, and the price is the wait.
focus: load
variants:
  - { slug: refuse, role: trap, label: Refuse, policy: refuse }
  - { slug: defer, role: cure, label: Take it as a job, policy: defer }
  - { slug: hold, label: Hold the connection, policy: hold }
sliders:
  - { label: Reports, file: scenario, path: callers.accounts.arrivals.burst.size, min: 50, max: 800, step: 50 }
  - { label: Attempts each, file: scenario, path: callers.accounts.retry.attempts, min: 1, max: 10, step: 1 }
  - { label: Limit, file: policy, path: limits.reports.concurrency.limit, min: 2, max: 20, step: 1 }
