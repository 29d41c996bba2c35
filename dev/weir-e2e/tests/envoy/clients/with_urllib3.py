"""Makes two calls in a row with urllib3's default retries."""

import sys

import urllib3

pool = urllib3.PoolManager()
for _ in range(2):
    assert pool.request("GET", f"http://{sys.argv[1]}/urllib3").status == 200
