# An entry of `http_filters`, ahead of Weir, for ../llm-gateway.yaml. It copies `model`
# from a JSON request into metadata. Envoy buffers the request to do so, and answers 413
# to one that is over the listener's `per_connection_buffer_limit_bytes` (1 MiB).
name: envoy.filters.http.json_to_metadata
typed_config:
  "@type": type.googleapis.com/envoy.extensions.filters.http.json_to_metadata.v3.JsonToMetadata
  request_rules:
    # By default, even `application/json; charset=utf-8` would not be read.
    allow_content_types_regex: { regex: ".*" }
    allow_empty_content_type: true
    rules:
      - selectors: [{ key: model }]
        on_present: { metadata_namespace: llm, key: model, type: STRING }
