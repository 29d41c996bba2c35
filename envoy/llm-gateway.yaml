# Tokens for each team and model, read from OpenAI- and Anthropic-shaped replies, plain
# or streamed. The model is in the request's body, so Envoy needs one more filter:
#
#   weir export envoy envoy/llm-gateway.yaml --upstream 127.0.0.1:8080
#
# and put config/model-from-body.yaml ahead of `weir` in `http_filters`.
name: llm-gateway

keys:
  # Whatever authenticates callers ahead of Weir must set this header.
  team: { header: x-team, show: true }
  model: { attribute: metadata.filter_metadata.llm.model, show: true }

costs:
  tokens:
    estimate: 500
    # A caller who hangs up, or streams from OpenAI without `include_usage`, pays this.
    missing: 4000
    # Each entry takes the greatest number seen at any of its paths.
    response_json:
      - any:
          - usage.prompt_tokens # OpenAI chat
          - usage.input_tokens # OpenAI responses; Anthropic
          - response.usage.input_tokens # OpenAI responses, streamed
          - message.usage.input_tokens # Anthropic, streamed
      - any:
          - usage.completion_tokens
          - usage.output_tokens
          - response.usage.output_tokens
          - message.usage.output_tokens
      # Anthropic counts cached input apart. Here a read from the cache costs a tenth.
      - any: [usage.cache_creation_input_tokens, message.usage.cache_creation_input_tokens]
      - any: [usage.cache_read_input_tokens, message.usage.cache_read_input_tokens]
        times: 0.1

limits:
  # The tightest terms are the default, so hiding the model's name gains nothing.
  - name: model-tokens
    per: [team, model]
    cost: tokens
    count: { status: 2xx } # A provider's error is refunded.
    token_bucket: { rate: 20000/m, burst: 20000 }
    overrides:
      - match: { keys: { model: small } }
        token_bucket: { rate: 200000/m, burst: 200000 }

  # Each name that a model goes by has its own budget above. This bounds their sum.
  - name: team-tokens
    per: [team]
    cost: tokens
    count: { status: 2xx }
    sliding_window: { limit: 2000000, window: 1h }

  # A stream holds its permit to its end.
  - name: streams
    per: [team]
    concurrency: { limit: 20 }
    queue: { wait: 10s }
