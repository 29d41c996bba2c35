duration: 6s
step: 100ms

callers:
  - name: regulars
    count: 5000
    arrivals: { steady: 1800/s }
    retry: storm
  # Takes demand past the limit.
  - name: surge
    count: 5000
    start: 2s
    arrivals: { steady: 800/s }
    retry: storm

retries:
  # Each refusal brings three more tries.
  storm:
    attempts: 10
    fan_out: 3
    backoff: 1s
    multiplier: 1
    jitter: 0.002 # no timer is exact
  # Each request has three more tries.
  bounded:
    attempts: 4
    backoff: 1s
    multiplier: 1
    jitter: 0.002
  # Waits as told, or gives up at once.
  obedient:
    attempts: 4
    obey: retry-after
    give_up_after: 2s

upstream:
  pool: 50
  service: 20ms
