"""Calls a gateway with the OpenAI and Anthropic SDKs, each case as a team of its own."""

import sys
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai

URL = f"http://{sys.argv[1]}"
ASK = [{"role": "user", "content": "tell me about the weir on the river " * 50}]
OPTIONS = {"api_key": "unused", "max_retries": 0}
OPENAI = openai.OpenAI(base_url=f"{URL}/v1", **OPTIONS)
ANTHROPIC = anthropic.Anthropic(base_url=URL, **OPTIONS)


def gpt(team):
    return OPENAI.with_options(default_headers={"x-team": team})


def claude(team):
    return ANTHROPIC.with_options(default_headers={"x-team": team})


def refusal(call):
    try:
        call()
    except (openai.RateLimitError, anthropic.RateLimitError) as error:
        assert "has no room for this request" in str(error), error
        return error
    return None


def chat(team, most, **options):
    return gpt(team).chat.completions.create(model="large", messages=ASK, max_tokens=most, **options)


def message(team, **options):
    return claude(team).messages.create(model="large", messages=ASK, max_tokens=1000, **options)


with ThreadPoolExecutor(20) as pool:
    refusals = list(pool.map(lambda _: refusal(lambda: chat("parallel", 100_000)), range(20)))
assert refusals.count(None) == 1, refusals
assert refusal(lambda: message("parallel"))
# The budget is spent, and these need none.
assert gpt("parallel").models.list().data
assert claude("parallel").messages.count_tokens(model="large", messages=ASK).input_tokens

for team, most in ("short", 150), ("long", 100_000):
    chunks = list(chat(team, most, stream=True))
    assert all(chunk.choices and "usage" not in chunk.model_fields_set for chunk in chunks)
    assert sum(len(chunk.choices[0].delta.content.split()) for chunk in chunks) == most
assert list(chat("asked", 150, stream=True, stream_options={"include_usage": True}))[-1].usage

with chat("cancelled", 9_000, stream=True, user="stalls") as stream:
    for _ in range(300):
        next(stream)
with message("cancelled-claude", stream=True) as stream:
    for _ in range(301):
        next(stream)

responses = gpt("fetching").responses
for _ in range(3):
    done = responses.retrieve("done")
assert done.usage and responses.create(model="large", input="hello").usage
assert responses.retrieve("done").usage and responses.input_tokens.count(model="large", input="hello")

responses = gpt("background").responses
job = responses.create(model="large", background=True, max_output_tokens=700)
assert responses.retrieve(job.id).usage is None and responses.retrieve("done").usage

assert message("iterations").content
assert gpt("embedding").embeddings.create(model="small", input="hello", encoding_format="float").data
