# Requests wait on their connections, for nearly as long as their callers will.
keys:
  account: { header: x-api-key }

limits:
  - name: reports
    concurrency: { limit: 10 }
    queue: { wait: 15s, fair: account }
