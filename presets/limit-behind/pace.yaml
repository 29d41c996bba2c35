# Queue here, rather than be refused there.
keys:
  client: { header: x-client, show: true }

limits:
  - name: partner
    leaky_bucket: { rate: 49/s }
    queue: { wait: 15s, size: 1000, fair: client }
