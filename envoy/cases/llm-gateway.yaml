# weir test envoy/llm-gateway.yaml envoy/cases/llm-gateway.yaml
cases:
  - name: a call is charged what its reply reports, at its model's prices
    steps:
      - request: &chat
          method: POST
          path: /v1/chat/completions
          headers: { x-team: search }
          body: { model: small-1, messages: [{ role: user, content: Hello }] }
        response: { body: { usage: { prompt_tokens: 1000, completion_tokens: 500 } } }
        expect: { cost: { model-tokens: 1500, team-dollars: 0.00045 } }

  - name: calls in parallel reserve the most that they may use
    steps:
      - request: { <<: *chat, body: { model: large, max_tokens: 15000, messages: [] } }
        response: { after: 30s }
        times: 20
        expect: { admitted: 1, refused_by: model-tokens, body: rate_limit_exceeded }

  - name: errors and listing models are free
    steps:
      - { request: *chat, response: 500, expect: { remaining: { team-dollars: 5 } } }
      - request: { path: /v1/models, headers: { x-team: search } }
        expect: { limits: [streams] }
