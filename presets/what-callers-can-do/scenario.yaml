duration: 31s
step: 250ms

callers:
  # Every job fires on the same tick.
  - name: jobs
    count: 1500
    start: 1s
    arrivals:
      burst: { size: 1500, over: 250ms, every: 6s }
    retry: immediate

retries:
  immediate: { attempts: 4 }
  backoff: { attempts: 4, backoff: 1s }
  jitter: { attempts: 4, backoff: 1s, jitter: 1 }
  budget: { attempts: 4, backoff: 1s, jitter: 1, budget: 0.1 }
  throttle: { attempts: 4, backoff: 1s, jitter: 1, throttle: 2 }

upstream:
  service: 50ms
