"""Finding out at once that a bucket is down, so that a client does not wait for it.

A storage library is slow to load, and retries for many seconds. So the bucket is asked with one bare request.
"""

import os
import threading
import time
from contextlib import suppress

from holdall.storage import Files

_LONGEST_WAIT_SECONDS = 3.0
_MARGIN_SECONDS = 0.4
_TIMES_USUAL = 3
"""An answer may take this many times as long as it did before, and the margin on top."""
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")

AnswerTimes = dict[str, float | None]
"""How many seconds each bucket took to answer, by its address. None if it answers only the storage library."""


def measure(files: Files) -> AnswerTimes:
    """Time the S3 buckets among `files`. Call it when they have just been read."""
    return {address: _seconds_to_answer(address, _LONGEST_WAIT_SECONDS) for address in _addresses(files)}


def all_answer(times: AnswerTimes) -> bool:
    """Whether each bucket answers about as soon as it did before."""
    for address, usual in times.items():
        if usual is None:
            continue
        patience = min(usual * _TIMES_USUAL + _MARGIN_SECONDS, _LONGEST_WAIT_SECONDS)
        if _seconds_to_answer(address, patience) is None:
            return False
    return True


def _addresses(files: Files) -> set[str]:
    """An endpoint that comes from a variable is given as that variable, since its value may change."""
    addresses = set()
    for mount in files.mounts.values():
        protocol, _, path = mount.backend.url.partition("://")
        if protocol != "s3":
            continue
        endpoint = mount.backend.fs.s3.meta.endpoint_url
        endpoint = next((f"${name}" for name in _ENDPOINT_VARIABLES if os.environ.get(name) == endpoint), endpoint)
        addresses.add(f"{endpoint}/{path.partition('/')[0]}")
    return addresses


def _seconds_to_answer(address: str, patience: float) -> float | None:
    """The request has no credentials. A refusal is an answer too, but a server's error is not."""
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    answered = threading.Event()

    def ask() -> None:
        with suppress(OSError, HTTPException, ValueError):
            try:
                reply = urlopen(Request(os.path.expandvars(address), method="HEAD"), timeout=patience)
            except HTTPError as refusal:
                reply = refusal
            with reply:
                if reply.status < 500:
                    answered.set()

    started = time.monotonic()
    asking = threading.Thread(target=ask, daemon=True)  # since looking up a host's name has no time limit
    asking.start()
    asking.join(patience)
    return time.monotonic() - started if answered.is_set() else None
