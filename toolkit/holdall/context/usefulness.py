"""Which old messages the agent is still using, judged by what its later calls quote and name."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from holdall.context import policy
from holdall.context.items import Item


def points(items: Sequence[Item]) -> dict[Item, float]:
    """How much each bulky message in `items` is in use. `policy.IN_USE_POINTS` gives the scale."""
    _work_out_uses(items)
    totals: dict[Item, float] = defaultdict(float)
    by_number = {item.record.number: item for item in items}
    replies_since = 0
    for item in reversed(items):
        if item.uses is not None:
            fade = 0.5 ** (replies_since / policy.USE_HALF_LIFE)
            for used, earned in item.uses.items():
                totals[used] += earned * fade
            replies_since += 1
        elif item.call:
            # Asking for the same text again makes the first copy fresh.
            repeats = item.reduction and item.reduction.repeats
            source = by_number.get(repeats or 0, item)
            fade = 0.5 ** (replies_since / policy.FRESH_HALF_LIFE)
            totals[source] += policy.FRESH_POINTS * math.sqrt(source.size.tokens / 1_000) * fade
    return totals


def is_touched(item: Item, items: Sequence[Item]) -> bool:
    """Whether any later call has quoted or named it. Call `points` first."""
    return any(reply.uses.get(item, 0) >= policy.TOUCH for reply in items if reply.uses)


def _work_out_uses(items: Sequence[Item]) -> None:
    """Give `uses` to each reply that has none yet."""
    sources: list[Item] = []
    by_subject: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        if item.is_reply and item.uses is None:
            item.uses = _uses(item, sources, by_subject)
        if item.is_bulky or item.is_cleared:
            sources.append(item)
            for subject in item.mentions.subjects:
                by_subject[subject].append(item)


def _uses(reply: Item, sources: Sequence[Item], by_subject: dict[str, list[Item]]) -> dict[Item, float]:
    """The points that one reply gives. They are shared among all that hold a line or a subject."""
    if not reply.original.calls:
        return {}
    own_calls = {(call.name, call.arguments) for call in reply.original.calls}
    quoted: dict[Item, float] = {}
    if reply.mentions.lines:
        quoted = _shares({item: reply.mentions.lines & item.mentions.lines for item in sources})
    related = [item for subject in reply.mentions.subjects for item in by_subject[subject]]
    named = _shares({item: reply.mentions.subjects & item.mentions.subjects for item in related})
    uses = {}
    for item in quoted.keys() | named.keys():
        # Making the same call again replaces the earlier result, and is no use of it.
        if not (item.call and (item.call.name, item.call.arguments) in own_calls):
            uses[item] = math.sqrt(quoted.get(item, 0)) + min(named.get(item, 0), 1)
    return uses


def _shares(matches: dict[Item, frozenset[str]]) -> dict[Item, float]:
    holders = Counter(term for terms in matches.values() for term in terms)
    return {item: sum(1 / holders[term] for term in terms) for item, terms in matches.items() if terms}
