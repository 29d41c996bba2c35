apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  failStrategy: FAIL_RELOAD
  match:
  - mode: SERVER
  phase: STATS
  pluginConfig:
    exempt:
      keys:
        peer:
        - "no"
        - "007"
        - "1.10"
        - "1e3"
        - "12:30"
        - "2"
        - "3.0"
        - "3"
        - "-0"
    fleet:
      cluster: outbound|9903||weir-ledger.shop.svc.cluster.local
    limits:
    - name: api
      shadow: true
      token_bucket:
        burst: 7.5
        rate: 5/s
    name: My_Shop
  selector:
    matchLabels:
      app: shop
  url: oci://registry.example.com/weir-filter:0.1.0
  vmConfig:
    env:
    - name: WEIR_DIGEST_KEY
      valueFrom: HOST
    - name: WEIR_LEDGER_TOKEN
      valueFrom: HOST
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  failStrategy: FAIL_RELOAD
  phase: STATS
  pluginConfig:
    exempt:
      keys:
        peer:
        - "no"
        - "007"
        - "1.10"
        - "1e3"
        - "12:30"
        - "2"
        - "3.0"
        - "3"
        - "-0"
    fleet:
      cluster: outbound|9903||weir-ledger.shop.svc.cluster.local
    limits:
    - name: api
      shadow: true
      token_bucket:
        burst: 7.5
        rate: 5/s
    name: My_Shop
  selector:
    matchLabels:
      app: shop
  url: oci://registry.example.com/weir-filter:0.1.0
  vmConfig:
    env:
    - name: WEIR_DIGEST_KEY
      valueFrom: HOST
    - name: WEIR_LEDGER_TOKEN
      valueFrom: HOST
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  annotations:
    envoyfilter.istio.io/referenced-services: weir-ledger.shop.svc.cluster.local
  name: weir-my-shop
  namespace: shop
spec:
  configPatches:
  - applyTo: NETWORK_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: MERGE
      value:
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          early_header_mutation_extensions:
          - name: envoy.http.early_header_mutation.header_mutation
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
              mutations:
              - append:
                  append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  header:
                    key: x-forwarded-for
                    value: "%CEL('x-forwarded-for' in request.headers && request.headers['x-forwarded-for'].matches(r'^(\\C*,)?\\s*(?:([[:xdigit:]:]*\\.[0-9.]+):\\d+|\\[([[:xdigit:]:.]+)\\](?::\\d+)?|([[:xdigit:]:]+):\\d{5})\\s*((?:,[\\t -+\\--~]*){1})$') ? re.extract(request.headers['x-forwarded-for'], r'^(\\C*,)?\\s*(?:([[:xdigit:]:]*\\.[0-9.]+):\\d+|\\[([[:xdigit:]:.]+)\\](?::\\d+)?|([[:xdigit:]:]+):\\d{5})\\s*((?:,[\\t -+\\--~]*){1})$', r'\\1\\2\\3\\4\\5') : '')%"
          xff_num_trusted_hops: 2
  workloadSelector:
    labels:
      app: shop
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  failStrategy: FAIL_RELOAD
  phase: STATS
  pluginConfig:
    exempt:
      keys:
        peer:
        - "no"
        - "007"
        - "1.10"
        - "1e3"
        - "12:30"
        - "2"
        - "3.0"
        - "3"
        - "-0"
    fleet:
      cluster: outbound|9903||weir-ledger.shop.svc.cluster.local
    limits:
    - name: api
      shadow: true
      token_bucket:
        burst: 7.5
        rate: 5/s
    name: My_Shop
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: edge
  url: oci://registry.example.com/weir-filter:0.1.0
  vmConfig:
    env:
    - name: WEIR_DIGEST_KEY
      valueFrom: HOST
    - name: WEIR_LEDGER_TOKEN
      valueFrom: HOST
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  annotations:
    envoyfilter.istio.io/referenced-services: weir-ledger.shop.svc.cluster.local
  name: weir-my-shop
  namespace: shop
spec:
  configPatches:
  - applyTo: NETWORK_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: MERGE
      value:
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          early_header_mutation_extensions:
          - name: envoy.http.early_header_mutation.header_mutation
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
              mutations:
              - append:
                  append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  header:
                    key: x-forwarded-for
                    value: "%CEL('x-forwarded-for' in request.headers && request.headers['x-forwarded-for'].matches(r'^(\\C*,)?\\s*(?:([[:xdigit:]:]*\\.[0-9.]+):\\d+|\\[([[:xdigit:]:.]+)\\](?::\\d+)?|([[:xdigit:]:]+):\\d{5})\\s*((?:,[\\t -+\\--~]*){1})$') ? re.extract(request.headers['x-forwarded-for'], r'^(\\C*,)?\\s*(?:([[:xdigit:]:]*\\.[0-9.]+):\\d+|\\[([[:xdigit:]:.]+)\\](?::\\d+)?|([[:xdigit:]:]+):\\d{5})\\s*((?:,[\\t -+\\--~]*){1})$', r'\\1\\2\\3\\4\\5') : '')%"
          xff_num_trusted_hops: 2
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: edge
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  failStrategy: FAIL_RELOAD
  phase: STATS
  pluginConfig:
    exempt:
      keys:
        peer:
        - "no"
        - "007"
        - "1.10"
        - "1e3"
        - "12:30"
        - "2"
        - "3.0"
        - "3"
        - "-0"
    fleet:
      cluster: outbound|9903||weir-ledger.shop.svc.cluster.local
    limits:
    - name: api
      shadow: true
      token_bucket:
        burst: 7.5
        rate: 5/s
    name: My_Shop
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: edge
  url: oci://registry.example.com/weir-filter:0.1.0
  vmConfig:
    env:
    - name: WEIR_DIGEST_KEY
      valueFrom: HOST
    - name: WEIR_LEDGER_TOKEN
      valueFrom: HOST
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  annotations:
    envoyfilter.istio.io/referenced-services: weir-ledger.shop.svc.cluster.local
  name: weir-my-shop
  namespace: shop
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: edge
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: edge
  wasm:
  - code:
      image:
        url: registry.example.com/weir-filter:0.1.0
      type: Image
    config:
      exempt:
        keys:
          peer:
          - "no"
          - "007"
          - "1.10"
          - "1e3"
          - "12:30"
          - "2"
          - "3.0"
          - "3"
          - "-0"
      fleet:
        cluster: weir-my-shop/books
      limits:
      - name: api
        shadow: true
        token_bucket:
          burst: 7.5
          rate: 5/s
      name: My_Shop
    env:
      hostKeys:
      - WEIR_DIGEST_KEY
      - WEIR_LEDGER_TOKEN
    failOpen: false
    name: weir-my-shop
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  clientIPDetection:
    xForwardedFor:
      numTrustedHops: 2
  headers:
    earlyRequestHeaders:
      set:
      - name: x-forwarded-for
        value: "%CEL('x-forwarded-for' in request.headers && request.headers['x-forwarded-for'].matches(r'^(\\C*,)?\\s*(?:([[:xdigit:]:]*\\.[0-9.]+):\\d+|\\[([[:xdigit:]:.]+)\\](?::\\d+)?|([[:xdigit:]:]+):\\d{5})\\s*((?:,[\\t -+\\--~]*){1})$') ? re.extract(request.headers['x-forwarded-for'], r'^(\\C*,)?\\s*(?:([[:xdigit:]:]*\\.[0-9.]+):\\d+|\\[([[:xdigit:]:.]+)\\](?::\\d+)?|([[:xdigit:]:]+):\\d{5})\\s*((?:,[\\t -+\\--~]*){1})$', r'\\1\\2\\3\\4\\5') : '')%"
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: edge
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  jsonPatches:
  - name: weir-my-shop/books
    operation:
      op: add
      path: ""
      value:
        circuit_breakers:
          thresholds:
          - max_connections: 1000000
            max_pending_requests: 1000000
            max_requests: 1000000
            max_retries: 1024
        common_lb_config:
          healthy_panic_threshold:
            value: 1
        connect_timeout: 1s
        dns_lookup_family: V4_PREFERRED
        health_checks:
        - healthy_threshold: 1
          http_health_check:
            host: weir-ledger
            path: /healthz
          interval: 1s
          no_traffic_interval: 1s
          timeout: 1s
          unhealthy_threshold: 1
        load_assignment:
          cluster_name: weir-my-shop/books
          endpoints:
          - lb_endpoints:
            - endpoint:
                address:
                  socket_address:
                    address: weir-ledger.shop.svc.cluster.local
                    port_value: 9903
        name: weir-my-shop/books
        type: STRICT_DNS
        typed_extension_protocol_options:
          envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
            "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
            explicit_http_config:
              http_protocol_options:
                enable_trailers: true
    type: type.googleapis.com/envoy.config.cluster.v3.Cluster
  targetRef:
    group: gateway.networking.k8s.io
    kind: Gateway
    name: edge
  type: JSONPatch
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  targetRefs:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
    name: shop
  wasm:
  - code:
      image:
        url: registry.example.com/weir-filter:0.1.0
      type: Image
    config:
      exempt:
        keys:
          peer:
          - "no"
          - "007"
          - "1.10"
          - "1e3"
          - "12:30"
          - "2"
          - "3.0"
          - "3"
          - "-0"
      fleet:
        cluster: weir-my-shop/books
      limits:
      - name: api
        shadow: true
        token_bucket:
          burst: 7.5
          rate: 5/s
      name: My_Shop
    env:
      hostKeys:
      - WEIR_DIGEST_KEY
      - WEIR_LEDGER_TOKEN
    failOpen: false
    name: weir-my-shop
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata:
  name: weir-my-shop
  namespace: shop
spec:
  jsonPatches:
  - name: weir-my-shop/books
    operation:
      op: add
      path: ""
      value:
        circuit_breakers:
          thresholds:
          - max_connections: 1000000
            max_pending_requests: 1000000
            max_requests: 1000000
            max_retries: 1024
        common_lb_config:
          healthy_panic_threshold:
            value: 1
        connect_timeout: 1s
        dns_lookup_family: V4_PREFERRED
        health_checks:
        - healthy_threshold: 1
          http_health_check:
            host: weir-ledger
            path: /healthz
          interval: 1s
          no_traffic_interval: 1s
          timeout: 1s
          unhealthy_threshold: 1
        load_assignment:
          cluster_name: weir-my-shop/books
          endpoints:
          - lb_endpoints:
            - endpoint:
                address:
                  socket_address:
                    address: weir-ledger.shop.svc.cluster.local
                    port_value: 9903
        name: weir-my-shop/books
        type: STRICT_DNS
        typed_extension_protocol_options:
          envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
            "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
            explicit_http_config:
              http_protocol_options:
                enable_trailers: true
    type: type.googleapis.com/envoy.config.cluster.v3.Cluster
  targetRef:
    group: gateway.networking.k8s.io
    kind: Gateway
    name: edge
  type: JSONPatch
---
# The Secret `weir` must hold WEIR_DIGEST_KEY and WEIR_LEDGER_TOKEN, in the namespace where the proxies' pods run.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: edge
spec:
  filterOrder:
  - after: envoy.filters.http.rbac
    name: envoy.filters.http.wasm
  provider:
    kubernetes:
      envoyDeployment:
        container:
          env:
          - name: WEIR_DIGEST_KEY
            valueFrom:
              secretKeyRef:
                key: WEIR_DIGEST_KEY
                name: weir
          - name: WEIR_LEDGER_TOKEN
            valueFrom:
              secretKeyRef:
                key: WEIR_LEDGER_TOKEN
                name: weir
        replicas: 3
    type: Kubernetes
