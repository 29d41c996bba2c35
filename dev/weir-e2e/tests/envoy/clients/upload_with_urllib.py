"""Prints the status of a 20 MB upload to each path. urllib sends all of it before it reads."""

import sys
from urllib.error import HTTPError
from urllib.request import urlopen

for path in sys.argv[2:]:
    try:
        print(urlopen(f"http://{sys.argv[1]}{path}", b"x" * 20_000_000).status)
    except HTTPError as refusal:
        print(refusal.status)
