duration: 7s
step: 100ms

callers:
  - name: regulars
    count: 5000
    arrivals: { steady: 1800/s }
    retry: storm
  - name: surge
    count: 5000
    start: 2s
    arrivals: { steady: 800/s }
    retry: storm

# No timer is exact, hence the trace of jitter.
retries:
  storm: { attempts: 10, fan_out: 3, backoff: 1s, multiplier: 1, jitter: 0.002 }
  bounded: { attempts: 4, backoff: 1s, multiplier: 1, jitter: 0.002 }
  obedient: { attempts: 4, obey: retry-after, give_up_after: 2s }

upstream:
  pool: 50
  service: 20ms
