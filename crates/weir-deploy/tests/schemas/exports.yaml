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
        - 2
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
        - 2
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
        - 2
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
          - 2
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
    failOpen: false
    name: weir-my-shop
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
          - 2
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
    failOpen: false
    name: weir-my-shop
