title: The wrong unit
blurb: >-
  Every account keeps to its quota of queries, and the search cluster still falls over. A narrow
  query touches one shard and a wide one touches dozens, so a count of requests says nothing about
  work. Charge each query what the cluster reports that it cost, and a few accounts can no longer
  take everyone down.
focus: cost
variants:
  - { slug: requests, role: trap, label: Count requests, policy: requests }
  - { slug: shards, role: cure, label: Charge by shards, policy: shards }
sliders:
  - { label: Shards in a wide query, file: scenario, path: callers.wide.cost, min: 1, max: 128, step: 1 }
  - { label: Shard budget, file: policy, path: limits.shards.token_bucket.rate, min: 5000, max: 70000, step: 1000 }
