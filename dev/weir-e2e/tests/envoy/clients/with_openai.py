"""Makes two calls in a row with the OpenAI SDK's default retries."""

import sys

from openai import OpenAI

# The first call is under no limit. It loads the SDK's modules, which would part the other two.
for prefix in ["warm-up", "openai", "openai"]:
    client = OpenAI(base_url=f"http://{sys.argv[1]}/{prefix}", api_key="unused")
    reply = client.chat.completions.create(model="small", messages=[])
    assert reply.id == "reply"
