"""Makes two calls in a row over gRPC. Its own back-off would retry far too soon."""

import json
import sys

import grpc

policy = {
    "maxAttempts": 5,
    "initialBackoff": "0.01s",
    "maxBackoff": "0.01s",
    "backoffMultiplier": 1,
    "retryableStatusCodes": ["RESOURCE_EXHAUSTED"],
}
config = json.dumps({"methodConfig": [{"name": [{"service": "grpc"}], "retryPolicy": policy}]})
with grpc.insecure_channel(f"ipv4:{sys.argv[1]}", [("grpc.service_config", config)]) as channel:
    for _ in range(2):
        assert channel.unary_unary("/grpc/Call")(b"") == b""
