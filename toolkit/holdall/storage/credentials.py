"""Keeping credentials out of names and messages."""

import os
import re
from collections.abc import Iterator, Mapping

_IN_URL = re.compile(r"(?<=://)(?:[^/:@\s]*:(?!:|\d+/)[^\s]*|[^/\s]+)@|\?[\w-]+=[^\s'\"]*")
_SECRET_NAME = re.compile("key|secret|token|pass|credential|connection_string|auth|cookie", re.IGNORECASE)


def bare(text: str) -> str:
    """`text` without the user, password and query of any URL in it."""
    return _IN_URL.sub("", text)


def scrub(text: str, options: Mapping[str, object]) -> str:
    """What a library said, without the credentials that it was given or found in the environment."""
    found = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "AZURE_", "FSSPEC_"))}
    for secret in sorted(_secrets({**found, **options}), key=len, reverse=True):
        text = text.replace(secret, "***")
    return bare(text)


def _secrets(value: object, secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _secrets(inner, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets(inner, secret)
    elif secret and isinstance(value, str) and value:
        yield from {value, repr(value)[1:-1]}
