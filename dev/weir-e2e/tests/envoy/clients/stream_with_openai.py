"""Reads a streamed completion to its end with the OpenAI SDK."""

import sys

from openai import OpenAI

client = OpenAI(base_url=f"http://{sys.argv[1]}", api_key="unused")
assert list(client.chat.completions.create(model="small", messages=[], stream=True))
