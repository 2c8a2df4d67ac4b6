"""Token estimates that need no tokenizer."""

from typing import NamedTuple


class Estimate(NamedTuple):
    tokens: int
    kind: str


def estimate(text: str) -> Estimate:
    return Estimate(len(text.encode("utf-8", "replace")) // 3 + 1, "latin")


def count(text: str) -> int:
    return estimate(text).tokens


def fit(text: str, tokens: int) -> int:
    return min(len(text), tokens * 3)
