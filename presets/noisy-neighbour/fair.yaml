# Tenants take turns at the same limit.
keys:
  tenant: { header: x-tenant, show: true }

limits:
  - name: service
    token_bucket: { rate: 100/s, burst: 10 }
    queue: { wait: 500ms, size: 40, fair: tenant }
