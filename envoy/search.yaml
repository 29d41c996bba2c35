# An Elasticsearch or OpenSearch cluster, charged by the shards that a query touches.
# Counted as requests, a query over 64 shards would cost the same as a query over one.
#
#   weir run envoy/search.yaml --upstream 127.0.0.1:9200
name: search

keys:
  # Whatever authenticates callers ahead of Weir must set this header.
  account: { header: x-account, show: true }

costs:
  # An account's first query reserves 1. Later ones reserve its recent mean.
  shards: { estimate: 1, response_json: [_shards.total] }

limits:
  - name: shard-budget
    match: &searches { path: [/_search, "/{index}/_search"] }
    per: [account]
    cost: shards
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
