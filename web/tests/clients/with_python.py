"""Makes each call named on the command line at once, with one client's default retries."""

import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit


def with_urllib3():
    import urllib3

    return lambda method, url: urllib3.PoolManager().request(method, url)


def with_sdk(sdk):
    def call(method, url):
        client = sdk(base_url=url, api_key="unused")
        getattr(client, method.lower())("/", cast_to=object)

    return call


def with_openai():
    from openai import OpenAI

    return with_sdk(OpenAI)


def with_anthropic():
    from anthropic import Anthropic

    return with_sdk(Anthropic)


def with_botocore():
    import botocore.session

    def call(method, url):
        client = botocore.session.Session().create_client(
            "lambda", "us-east-1", endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b"
        )
        client.list_functions() if method == "GET" else client.invoke(FunctionName="f")

    return call


def with_grpc():
    import json

    import grpc

    policy = {
        "maxAttempts": 5,
        "initialBackoff": "0.1s",
        "maxBackoff": "60s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["RESOURCE_EXHAUSTED", "UNAVAILABLE"],
    }
    config = json.dumps({"methodConfig": [{"name": [{"service": "s"}], "retryPolicy": policy}]})

    def call(_, url):
        target = f"ipv4:{urlsplit(url).netloc}"
        with grpc.insecure_channel(target, [("grpc.service_config", config)]) as channel:
            channel.unary_unary("/s/Call")(b"")

    return call


client, *calls = sys.argv[1:]
call = globals()[f"with_{client}"]()
with ThreadPoolExecutor(len(calls)) as pool:
    for line in calls:
        # Every call ends in an error. The server's record of the attempts is the result.
        ended = pool.submit(call, *line.split())
        ended.add_done_callback(lambda _, line=line: sys.stdout.write(line + "\n"))
