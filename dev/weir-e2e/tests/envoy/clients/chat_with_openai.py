"""Prints the answer to one chat, or the error's status and message."""

import sys

from openai import APIStatusError, OpenAI

client = OpenAI(base_url=f"http://{sys.argv[1]}/v1", api_key="sk-test", max_retries=0)
try:
    reply = client.chat.completions.create(model="small", messages=[], extra_headers={"x-team": "a"})
    print(reply.choices[0].message.content)
except APIStatusError as error:
    print(error.status_code, error.message)
