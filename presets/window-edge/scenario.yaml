duration: 10s
step: 100ms

# The burst straddles the end of the first window.
callers:
  - name: script
    start: 4s
    arrivals:
      burst: { size: 300, over: 2s }

upstream:
  service: 200ms
