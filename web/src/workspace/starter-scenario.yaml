duration: 20s
step: 500ms

callers:
  - name: callers
    count: 2000
    arrivals: { poisson: 600/s }
    timeout: 2s
    retry: none

upstream:
  pool: 50
  service: 100ms
