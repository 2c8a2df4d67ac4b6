"""What the window still says about text that has left it: a label on each pointer, and an index in each handoff."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from holdall import tokens
from holdall.context import policy
from holdall.context.items import Item, values_of
from holdall.messages import ToolCall, sendable

_CALL_CHARACTERS = 60
_OPENING_CHARACTERS = 50
_FEWEST_TOKENS = 20
_OWN_NAME_WEIGHT = 3
_SEPARATOR = re.compile(r"[./@-]")


def labels(items: Sequence[Item], staying: Iterable[Item]) -> dict[Item, str]:
    """For each message that is cleared: which call it answers, and the main names that would leave with it."""
    in_view = _names_shown(staying)
    made = {}
    for item in items:
        leaving = [name for name, _ in item.mentions.names.most_common() if name not in in_view]
        names = _first_that_fit(leaving, max(_FEWEST_TOKENS, item.size.tokens * policy.NAMES_IN_POINTER))
        in_view.update(names)
        made[item] = _label(item, names)
    return made


def index(earlier: Sequence[str], dropped: Sequence[Item], staying: Iterable[Item], budget: int) -> list[str]:
    """The names most likely to be wanted again, of those that leave now and those in the `earlier` index."""
    weights: dict[str, float] = defaultdict(float)
    for age, item in enumerate(reversed(dropped)):
        weight = 0.5 ** (age / policy.NAME_HALF_LIFE)
        if item.is_reply:
            weight *= _OWN_NAME_WEIGHT
        for name, count in item.mentions.names.items():
            weights[name] += weight * (1 + math.log(count))
    for place, name in enumerate(earlier):
        weights[name] += 1 - place / len(earlier)

    ranked = sorted(weights, key=lambda name: weights[name] / len(name), reverse=True)
    return _first_that_fit(_new_names(ranked, _names_shown(staying)), budget)


def describe(call: ToolCall) -> str:
    """A call in a few words, as in `fetch(d17)`."""
    arguments = " ".join(", ".join(value[: 2 * _CALL_CHARACTERS] for value in values_of(call)).split())
    if len(arguments) > _CALL_CHARACTERS:
        half = _CALL_CHARACTERS // 2
        arguments = f"{arguments[:half]}…{arguments[-half:]}"
    return sendable(f"{call.name}({arguments})")


def _new_names(names: Iterable[str], in_view: set[str]) -> Iterator[str]:
    """Those that cannot be read in view yet, not even as a piece of a longer name."""
    for name in names:
        if name not in in_view:
            in_view.update(_SEPARATOR.split(name))
            yield name


@lru_cache(maxsize=4096)
def _tokens_of(name: str) -> int:
    """Cached, since most names of one index are in the next too."""
    return tokens.count(f" {name}")


def _first_that_fit(names: Iterable[str], budget: float) -> list[str]:
    chosen = []
    for name in names:
        budget -= _tokens_of(name)
        if budget < 0:
            break
        chosen.append(name)
    return chosen


def _label(item: Item, names: Sequence[str]) -> str:
    sentences = []
    if item.call:
        sentences.append(f"{describe(item.call)} gave {item.size.tokens:,.0f} tokens.")
        opening = " ".join(item.original.text[: 4 * _OPENING_CHARACTERS].split())[:_OPENING_CHARACTERS]
        if opening and not item.file:
            sentences.append(f"Began: {opening}…")
    if names:
        sentences.append(f"Names: {' '.join(names)}")
    return " ".join(sentences)


def _names_shown(items: Iterable[Item]) -> set[str]:
    shown: set[str] = set()
    for item in items:
        if item.is_cleared:
            shown.update(item.names_in_pointer)
        else:
            shown.update(item.mentions.names)
    return shown
