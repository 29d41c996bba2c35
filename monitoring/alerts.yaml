# Prometheus alerting rules for Weir.
groups:
  - name: weir
    rules:
      - alert: WeirRetryStorm
        # Over a third of the offered load is retries, so amplification is above 1.5.
        expr: |
          sum by (policy, limit) (rate(weir_retries_marked[5m]) + rate(weir_retries_estimated[5m]))
            / (sum by (policy, limit) (rate(weir_requests[5m])) > 1) > 1 / 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the load on {{ $labels.limit }} is retries"
          description: Run `weir top` to see who retries, and whether they come back early.

      - alert: WeirEvictingKeys
        expr: sum by (policy, limit) (rate(weir_evictions[5m]) + rate(weir_overflowed[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.limit }} has more keys than it can remember"
          description: Raise `max_keys`, or look for a caller who makes up keys.

      - alert: WeirCostsMissing
        expr: |
          sum by (policy, limit) (rate(weir_cost_missing[10m]))
            / (sum by (policy, limit) (rate(weir_admitted[10m])) > 0) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the replies under {{ $labels.limit }} state no cost"
          description: Check that the upstream still reports its cost where the policy reads it.

      - alert: WeirBreakerOpen
        expr: max by (policy, limit) (weir_breaker_state) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The breaker {{ $labels.limit }} has not closed for two minutes"
          description: The upstream is failing. `weir top` says why the breaker opened.

      - alert: WeirLedgerUnreachable
        expr: sum by (policy, limit) (weir_ledger_unreachable) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} proxies enforce {{ $labels.limit }} without the ledger"
          description: They follow the limit's `on_failure`. Envoy's log and the ledger's say why.
