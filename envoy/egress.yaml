# Many services share one account with a third party that allows 25 calls a second.
# They call this proxy, which holds their calls and lets them out evenly.
#
#   weir run envoy/egress.yaml --upstream https://api.example.com
name: egress

headers: none # Callers see only the third party's own quota.

keys:
  service: { header: x-service, show: true }

limits:
  # A little under the allowance, since the network bunches calls that left evenly.
  - name: pace
    leaky_bucket: { rate: 20/s }
    queue:
      wait: 30s
      size: 500
      fair: service # A batch job cannot starve the others,
      weights: { checkout: 4 } # and checkout gets four turns to their one.

  # If the third party answers 429 or 503 with a time anyway, every service waits it out.
  - name: pause
    upstream_backoff: { max: 1m }
    queue: { wait: 30s, size: 500 }
