# Tokens and dollars for each team, in front of OpenAI, Anthropic, Gemini, Bedrock or Ollama.
#
#   weir run envoy/llm-gateway.yaml --upstream https://api.openai.com
name: llm-gateway
refusal: openai # Anthropic's SDK shows its message too.

keys:
  # Whatever authenticates callers ahead of Weir must set this header.
  team: { header: x-team, show: true }
  model: { json: model, show: true }

# A request reserves its input and the most output that it allows, and is then charged
# what its reply reports. Errors, and listing or fetching things, are free.
costs:
  tokens: { llm: true }
  usd:
    llm:
      prices: # For a million tokens.
        "small*": { input: 0.15, cached_input: 0.075, output: 0.6 }
        default: { input: 5, output: 25 }

limits:
  # The tightest terms are the default, so hiding the model's name gains nothing.
  - name: model-tokens
    except: { prefix: [/v1/files, /v1/uploads, /v1/audio] } # Too long to hold.
    per: [team, model]
    cost: tokens
    token_bucket: { rate: 20000/m, burst: 20000 }
    overrides:
      - match: { keys: { model: { glob: "small*" } } }
        token_bucket: { rate: 200000/m, burst: 200000 }

  # Each name that a model goes by has its own budget above. This bounds their sum.
  - name: team-dollars
    per: [team]
    cost: usd
    sliding_window: { limit: 5, window: 1h }

  # A stream holds its permit to its end.
  - name: streams
    per: [team]
    concurrency: { limit: 20 }
    queue: { wait: 10s }
