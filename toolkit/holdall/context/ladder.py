"""What to clear, where to cut and what to squeeze: pure functions of the window and the policy."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from holdall.context.items import Item
from holdall.context.policy import Limits, Policy
from holdall.context.window import Window
from holdall.storage.paths import HISTORY, within

BATCH = 4
"""Each clearing costs the cache from there on, so unless the request is full it waits for this many."""


class Cut(NamedTuple):
    before: list[Item]
    """The first message, which stays ahead of the handoff."""
    dropped: list[Item]
    after: list[Item]


def weigh(items: Iterable[Item]) -> float:
    return sum([item.size.tokens for item in items])


def protected(window: Window, limits: Limits, keep_tools: Collection[str]) -> set[Item]:
    """The newest loaded skills and results of `keep` tools that fit their budget."""
    room, kept = float(limits.kept), {}
    for item in reversed(window.items):
        if item.call and not (item.shrunk or item.whole.is_error) and (item.is_skill or item.call.name in keep_tools):
            key = (item.call.name, item.call.arguments)
            if key not in kept and item.size.tokens <= room:
                kept[key], room = item, room - item.size.tokens
    return set(kept.values())


def to_clear(window: Window, policy: Policy, limits: Limits, keep_tools: Collection[str], spare: float) -> list[Item]:
    """`spare` is how far the request is from being full."""
    bulky, full = [item for item in window.items if item.bulky], spare < 0
    if not full and weigh(bulky) <= limits.working:
        return []
    kept = protected(window, limits, keep_tools)
    restored = weigh(item for item in bulky if within(item.path, HISTORY))
    budget = limits.working + 2 * min(restored, limits.working)  # a model that keeps looking back needs more room
    if not full and weigh(bulky) - weigh(kept) <= budget:
        return []
    newest = set(window.items[max(window.last_reply, 0) :]) | set(bulky[-1:])
    old = [item for item in bulky if item not in kept and item not in newest]
    room, chosen = min(budget, weigh(old) + spare) * policy.keep_share, []
    for item in reversed(old):
        if item.size.tokens <= room:
            room -= item.size.tokens
        else:
            chosen.append(item)
    return chosen[::-1] if full or len(chosen) >= BATCH else []


def media_to_clear(window: Window, budget: int) -> list[Item]:
    """Past the budget in bytes, all but the newest images and PDFs that fit half of it."""
    sizes = {item: sum(len(media.data) for media in item.shown.media) for item in window.items if item.bulky}
    if sum(sizes.values()) <= budget:
        return []
    chosen, used = [], 0
    for item, size in reversed(sizes.items()):
        if size and used + size > (budget / 2 if used else budget):
            chosen.append(item)
        else:
            used += size
    return chosen[::-1]


def to_cut(window: Window, kept: Collection[Item], tail: int | None, max_cleared: int = 0) -> Cut:
    """Keep the newest rounds that fit `tail`, and always one. With None, keep no round."""
    items = window.items
    # Asides never stay ahead of the handoff: they would still show a pin or a permission after its removal.
    ahead = items[: items.index(window.handoff)] if window.handoff else items
    before = [item for item in ahead if not item.is_aside]
    before = before if window.handoff else _first_message(before)
    rest = [item for item in items if item is not window.handoff and item not in before]
    start = len(rest) if tail is None else _tail_start(rest, tail, max_cleared)
    staying = set(rest[start:])
    if start == len(rest) or not rest[start].is_request:  # the turn goes on, so its request stays
        staying |= set([item for item in rest[:start] if item.is_request][-1:])
    for round_ in _rounds(rest[:start]):
        if any(item in kept for item in round_):
            staying |= set(round_)
    return Cut(before, [item for item in rest if item not in staying], [item for item in rest if item in staying])


def to_squeeze(window: Window, excess: float, preview: int) -> list[Item]:
    """The largest messages that together free `excess`. Results go first, and the user's words last."""
    rest = 2 * preview + 60
    large = [item for item in window.items if item.size.tokens > rest + 40 and not item.filler]
    chosen = []
    for item in sorted(large, key=lambda item: (item.whole.role == "user", -item.size.tokens)):
        if excess > 0:
            chosen.append(item)
            excess -= item.size.tokens - rest
    return chosen


def _first_message(items: list[Item]) -> list[Item]:
    """The user's first message, with any greeting or brief before it."""
    for index, item in enumerate(items[:4]):
        if item.whole.calls:
            break
        if item.is_request:
            return items[: index + 1]
    return [item for item in items[:1] if item.whole.synthetic]


def _tail_start(items: list[Item], budget: int, max_cleared: int) -> int:
    start, turn, size, cleared = len(items), None, 0.0, 0
    newest = max((index for index, item in enumerate(items) if not item.is_aside), default=len(items))
    for index in reversed(range(len(items))):
        item = items[index]
        size, cleared = size + item.size.tokens, cleared + bool(item.shrunk)
        if start <= newest and (size > budget or cleared > max_cleared):
            break
        if not item.call:
            start, turn = index, index if item.is_request else turn
    # The start of a turn is the end of a task: better than a round, unless far less would stay.
    return turn if turn is not None and weigh(items[turn:]) >= weigh(items[start:]) / 3 else start


def _rounds(items: list[Item]) -> list[list[Item]]:
    rounds: list[list[Item]] = []
    for item in items:
        if item.call and rounds:
            rounds[-1].append(item)
        else:
            rounds.append([item])
    return rounds
