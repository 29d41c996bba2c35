duration: 20s
step: 500ms

callers:
  - name: quiet
    count: 20
    arrivals: { poisson: 20/s }
    request:
      headers: { x-tenant: quiet, x-user: user-$caller }
  - name: noisy
    count: 10
    start: 2s
    stop: 18s
    arrivals: { poisson: 1000/s }
    request:
      headers: { x-tenant: noisy, x-user: user-$caller }

# 100 requests a second.
upstream:
  pool: 10
  service: 100ms
