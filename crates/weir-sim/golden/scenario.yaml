seed: 7
duration: 20s

callers:
  - name: web
    count: 200
    skew: 1.1
    arrivals: { poisson: 250/s }
    request: { headers: { x-user: user-$caller }, claims: { org: shop } }
    timeout: 400ms
    retry: { client: botocore, budget: 0.3 }
  - name: chat
    count: 20
    arrivals: { ramp: { from: 0/s, to: 120/s, poisson: true } }
    cost: { median: 60, p99: 900 }
    request: { method: POST, path: /chat, claims: { org: lab } }
    response: { body: '{"usage":{"total_tokens":$cost}}' }
    retry: openai
  - name: batch
    arrivals: { burst: { size: 150, over: 200ms, every: 6s } }
    request: { path: /export/$request, ip: "2001:db8::/48" }
    balance: 0.8
    retry: { attempts: 3, backoff: 200ms, jitter: 1, throttle: 2 }
  - name: robots
    count: 5
    arrivals: { closed_loop: { think: { min: 10ms, max: 50ms } } }
    retry: grpc

proxies: { count: 2, workers: 3, timeout: 350ms, clock_skew: 2s }
ledger: { delay: { median: 1ms, p99: 20ms }, loss: 0.01, repeat: 0.05 }

upstream:
  pool: 16
  queue: 30
  service: { exponential: 30ms }
  per_cost: 0.1ms
  cache: { hit_ratio: 0.2 }
  limit: { rate: 320/s, burst: 60 }

faults:
  - { at: 5s, until: 8s, pool: 4, slowdown: 1.5 }
  - { at: 11s, until: 13s, failure_ratio: 0.9, hit_ratio: 0 }
  - { at: 16s, until: 17s, crash: 2 }
  - { at: 18s, until: 19s, cut_off: 1 }
