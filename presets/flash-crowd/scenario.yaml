duration: 20s
step: 250ms

callers:
  - name: crowd
    count: 1000
    start: 1s
    arrivals:
      burst: { size: 1000, over: 75ms }
    request: { path: /tickets/$caller }
    # They wait exactly as they are told.
    retry: { attempts: 3, obey: retry-after }

upstream:
  service: 50ms
