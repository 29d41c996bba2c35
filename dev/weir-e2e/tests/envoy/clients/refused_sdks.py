"""Prints what the OpenAI and Anthropic SDKs make of a refusal, plain and streamed."""

import json
import sys

import anthropic
import openai

url = f"http://{sys.argv[1]}"
messages = [{"role": "user", "content": "Hello"}]
calls = [
    (openai, openai.OpenAI(base_url=f"{url}/v1", api_key="unused").chat.completions),
    (anthropic, anthropic.Anthropic(base_url=url, api_key="unused").messages),
]
for sdk, resource in calls:
    for stream in [False, True]:
        try:
            resource.create(model="small", max_tokens=9, messages=messages, stream=stream)
        except sdk.RateLimitError as error:
            print(json.dumps({"shown": str(error), "type": error.type}))
