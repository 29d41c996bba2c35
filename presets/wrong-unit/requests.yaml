# A query is a query, however wide.
keys:
  account: { header: x-account, show: true }

limits:
  - name: queries
    per: [account]
    fixed_window: { limit: 1000, window: 1h }
