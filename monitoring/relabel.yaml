# For the Prometheus job that scrapes Istio's or Envoy Gateway's proxies. A mesh serves
# weir_policy_shop_limit_api_refused, and this makes it weir_refused{policy="shop",limit="api"},
# which is what the dashboard and the alerts read. It leaves other metrics alone.
metric_relabel_configs:
  - source_labels: [__name__]
    regex: &stat "(?:envoy_)?(?:wasmcustom_|dynamicmodulescustom_)?weir_policy_(.+?)_limit_(.+?)_(\
      requests|admitted|refused|blocked|would_refuse|cost|cost_missing|\
      retries_marked|retries_estimated|retries_early|evictions|overflowed|\
      queued|queue_admitted|queue_full|queue_wait_ms|lease_waits|degraded|deferred|\
      in_flight|waiting|current_limit|breaker_state|ledger_unreachable)"
    target_label: policy
    replacement: $1
  - { source_labels: [__name__], regex: *stat, target_label: limit, replacement: $2 }
  - { source_labels: [__name__], regex: *stat, target_label: __name__, replacement: weir_$3 }
