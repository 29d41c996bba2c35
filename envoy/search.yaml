# An Elasticsearch or OpenSearch cluster, charged by the shards that a query touches.
# Counted as requests, a query over 64 shards would cost the same as a query over one.
#
#   weir run envoy/search.yaml --upstream 127.0.0.1:9200
name: search

keys:
  # Whatever authenticates callers ahead of Weir must set this header.
  account: { header: x-account, show: true }

costs:
  shards:
    estimate: 1 # For an account's first query. Later ones reserve its recent mean.
    response_json: [_shards.total]
    missing: 64 # A caller can hide the count, with `filter_path` or by hanging up.

limits:
  - name: shard-budget
    match: &searches # Add any other endpoint that your callers can search through.
      path: [/_search, /_count, "/{index}/_search", "/{index}/_count"]
    per: [account]
    cost: shards
    count: { except_status: 4xx } # A malformed query is refunded.
    sliding_window: { limit: 6400, window: 1h }

  # Bounds what an account can start before the cost of its queries is known.
  - name: account-queries
    match: *searches
    per: [account]
    concurrency: { limit: 8 }
    queue: { wait: 5s }

  # When the cluster is full, accounts take turns.
  - name: cluster
    match: *searches
    concurrency: { limit: 64 }
    queue: { wait: 5s, fair: account }
