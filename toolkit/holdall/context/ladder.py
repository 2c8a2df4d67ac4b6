"""What leaves the window, and when. These functions only read the window and the limits: `Fitter` acts on them.

The ladder has three rungs. Clearing replaces bulky messages by pointers. A handoff cuts old rounds, and puts one text
in their place. Squeezing shortens even the newest messages, when nothing else makes a request fit.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from holdall.context import policy, usefulness
from holdall.context.items import Item, weigh
from holdall.context.policy import Limits
from holdall.context.window import Window


@dataclass(frozen=True, slots=True)
class Cut:
    """The window split around a handoff."""

    before: list[Item]
    """The first message, which stays ahead of the handoff."""
    dropped: list[Item]
    after: list[Item]


@dataclass(frozen=True, slots=True)
class Decision:
    why: str
    clear: list[Item]
    cut: Cut | None = None


def decide(window: Window, limits: Limits, keep_tools: Collection[str], tokens: int) -> Decision | None:
    """What to do before sending a request of `tokens`. Mostly nothing, so that it is read from the cache."""
    full_at = float(limits.full)
    if window.is_at_new_turn:
        full_at -= limits.room * policy.EARLY_AT_NEW_TURN
    is_full = tokens > full_at
    if not is_full and weigh(window.items) <= limits.working:
        return None

    budget = _working_budget(window, limits)
    needed = _newest_step(window) | protected(window, limits, keep_tools)
    recent = _recent(window, limits, needed)
    # Finding what is in use takes the most time, and can only make less leave.
    if not is_full and not _may_be_due(window, needed | recent, budget):
        return None
    needed |= _in_use(window, limits, needed)
    recent = _recent(window, limits, needed)

    clear = _clearable(window, needed | recent)
    cut = _cut(window, needed, _tail_start(window, limits))
    freed = _freed_by_clearing(clear)
    leftovers = _freed_by_cutting(cut, set(clear), limits)
    clearing_is_due = freed > budget and len(clear) >= policy.BATCH
    if not (is_full or clearing_is_due or freed + leftovers > budget * policy.HANDOFF_DUE):
        return None

    # The cache is about to be lost, so this is also the time for a handoff, if one is worth its summary.
    pointers = len(clear) + sum(item.is_cleared for item in window.items)
    if cut.dropped and pointers > limits.max_cleared:
        return _handoff("pointers", clear, cut)
    if leftovers > max(budget * policy.LEFTOVERS, limits.summary + limits.names):
        return _handoff("leftovers", clear, cut)
    if is_full:
        return _when_full(clear, cut, leftovers, limits, tokens, full_at)
    return Decision("budget", clear) if clearing_is_due else None


def asked_for(window: Window, limits: Limits, keep_tools: Collection[str]) -> Decision | None:
    """A handoff at a change of topic, which keeps only the newest round and what is protected."""
    tail_start = _newest_round(window)
    first_copies = {window.first_copy(item) for item in window.items[tail_start:]}
    cut = _cut(window, first_copies | protected(window, limits, keep_tools), tail_start)
    return Decision("asked", [], cut) if cut.dropped else None


def newest_round_only(window: Window, limits: Limits, keep_tools: Collection[str]) -> Cut:
    return _cut(window, _newest_step(window) | protected(window, limits, keep_tools), _newest_round(window))


def last_resort(window: Window) -> Cut:
    """A cut that keeps no round at all."""
    return _cut(window, set(), len(window.items))


def protected(window: Window, limits: Limits, keep_tools: Collection[str]) -> set[Item]:
    """The newest loaded skills and results of `keep` tools that fit their budget, one for each distinct call."""
    room = float(limits.kept)
    by_call: dict[tuple[str, str], Item] = {}
    for item in reversed(window.items):
        if not item.call or not (item.call.name in keep_tools or item.is_skill):
            continue
        key = (item.call.name, item.call.arguments)
        whole = window.first_copy(item)
        if key not in by_call and not whole.is_cleared and not whole.original.is_error and whole.size.tokens <= room:
            by_call[key] = whole
            room -= whole.size.tokens
    return set(by_call.values())


def media_to_clear(window: Window, budget: int) -> list[Item]:
    """Past the budget in bytes, all but the newest images and PDFs that fit half of it."""
    sizes = {item: sum(len(media.data) for media in item.shown.media) for item in window.with_media()}
    if sum(sizes.values()) <= budget:
        return []
    chosen = []
    used = 0
    for item, size in reversed(sizes.items()):
        allowed = budget / 2 if used else budget  # The newest may take all of it.
        if size and used + size > allowed:
            chosen.append(item)
        else:
            used += size
    return chosen[::-1]


def least_used(window: Window, limits: Limits, keep_tools: Collection[str], excess: float) -> list[Item]:
    """The older messages to clear so that the newest can be shown whole, if that frees `excess`."""
    points = usefulness.points(window.items)
    older = _clearable(window, _newest_step(window) | protected(window, limits, keep_tools))
    chosen: list[Item] = []
    for item in sorted(older, key=lambda item: points[item]):
        chosen.append(item)
        if _freed_by_clearing(chosen) >= excess:
            return chosen
    return []


def to_squeeze(window: Window, excess: float, preview: int) -> list[Item]:
    """The largest messages that together free `excess`. Results go first, and the user's words last."""
    size_after = 2 * preview + policy.POINTER
    large = [
        item
        for item in window.items
        if item.size.tokens > size_after + policy.WORTH_SQUEEZING and not item.is_placeholder
    ]
    large.sort(key=lambda item: (item.original.role == "user", -item.size.tokens))
    chosen = []
    for item in large:
        if excess <= 0:
            break
        chosen.append(item)
        excess -= item.size.tokens - size_after
    return chosen


def _working_budget(window: Window, limits: Limits) -> float:
    """A model that keeps reading old text back needs more room."""
    restored = weigh(item for item in window.items if item.is_bulky and item.is_restored)
    return limits.working + policy.MAX_RESTORED_GROWTH * min(restored, limits.working)


def _may_be_due(window: Window, staying: set[Item], budget: float) -> bool:
    """Whether so much could leave that clearing or a handoff may be due."""
    if _freed_by_clearing(_clearable(window, staying)) > budget:
        return True
    never_cut = weigh(staying) + (window.handoff.size.tokens if window.handoff else 0)
    return weigh(window.items) - never_cut > budget * policy.HANDOFF_DUE


def _when_full(
    clear: list[Item], cut: Cut, leftovers: float, limits: Limits, tokens: int, full_at: float
) -> Decision | None:
    after_clearing = tokens - _freed_by_clearing(clear)
    clearing_is_enough = after_clearing <= full_at - limits.room * policy.HEADROOM
    is_worth_it = leftovers >= limits.summary + limits.room * policy.WORTH_A_HANDOFF
    if is_worth_it and not clearing_is_enough:
        return _handoff("full", clear, cut)
    return Decision("full", clear) if clear else None


def _handoff(why: str, clear: list[Item], cut: Cut) -> Decision:
    dropped = set(cut.dropped)
    return Decision(why, [item for item in clear if item not in dropped], cut)


# What stays whole.


def _newest_step(window: Window) -> set[Item]:
    """The newest reply and all after it, with the first copy of any result that is repeated there."""
    step = window.items[max(window.last_reply, 0) :]
    return {*step, *map(window.first_copy, step)}


def _in_use(window: Window, limits: Limits, staying: set[Item]) -> set[Item]:
    """The messages that the agent uses most, as far as they fit."""
    points = usefulness.points(window.items)
    used = [item for item in window.items if item.is_bulky and points[item] >= policy.IN_USE_POINTS]
    current = _without_old_copies([item for item in used if item not in staying], staying)
    room = _room_beside(window, limits, staying)
    chosen: set[Item] = set()
    for item in sorted(current, key=lambda item: points[item], reverse=True):
        most = room
        if not chosen:
            most += limits.room * policy.HEADROOM
        elif not usefulness.is_touched(item, window.items):
            # It is only new. A window full of such results would be cleared at every step.
            most -= limits.room * policy.UNTOUCHED_GIVES_WAY
        if weigh([*chosen, item]) <= min(limits.in_use, most):
            chosen.add(item)
    return chosen


def _without_old_copies(items: list[Item], staying: set[Item]) -> list[Item]:
    """Newest first, and without those whose lines are mostly in a newer message, as after a file is read again."""
    newer_lines: set[str] = set().union(*(item.mentions.lines for item in staying))
    current = []
    for item in reversed(items):
        lines = item.mentions.lines
        if not lines or len(lines & newer_lines) < len(lines) * policy.SUPERSEDED:
            current.append(item)
            newer_lines |= lines
    return current


def _recent(window: Window, limits: Limits, staying: set[Item]) -> set[Item]:
    """The bulky messages among the newest. A reply with calls has done its work sooner than a result or an answer."""
    room = _room_beside(window, limits, staying)
    chosen = set()
    for index, tokens_since in _backwards(window, max(window.last_reply, 0), limits):
        if tokens_since > limits.recent:
            break
        item = window.first_copy(window.items[index])
        is_done = bool(item.original.calls) and tokens_since > limits.recent * policy.RECENT_CALLS
        if item.is_bulky and not is_done and item not in staying and item.size.tokens <= min(room, limits.recent):
            chosen.add(item)
            room -= item.size.tokens
    return chosen


def _backwards(window: Window, end: int, limits: Limits) -> Iterator[tuple[int, float]]:
    """Each place before `end`, from the last, with the tokens from there to `end`."""
    tokens = 0.0
    for index in reversed(range(end)):
        size = window.items[index].size.tokens
        # One large result must not push out all that came just before it.
        tokens += policy.POINTER if size > limits.recent and window.items[index].is_bulky else size
        yield index, tokens


def _room_beside(window: Window, limits: Limits, staying: set[Item]) -> float:
    """How much more may stay whole."""
    fixed = [*_first_messages(window), *([window.handoff] if window.handoff else [])]
    return limits.after_clearing - weigh(staying.union(fixed))


def _clearable(window: Window, staying: set[Item]) -> list[Item]:
    return [item for item in window.items if item.is_bulky and item not in staying]


def _size_after(item: Item, cleared: Collection[Item]) -> float:
    """About what a message takes once `cleared` are pointers. Its reasoning cannot be cleared."""
    if item not in cleared:
        return item.size.tokens
    return min(item.size.tokens, policy.POINTER + item.size.reasoning)


def _freed_by_clearing(items: Sequence[Item]) -> float:
    cleared = set(items)
    return sum([item.size.tokens - _size_after(item, cleared) for item in items])


# Where to cut.


def _freed_by_cutting(cut: Cut, cleared: set[Item], limits: Limits) -> float:
    """What a cut frees beyond clearing. The next handoff keeps most of the last one, and of the user's words."""
    said = weigh(item for item in cut.dropped if item.is_from_user)
    dropped = sum([_size_after(item, cleared) for item in cut.dropped])
    return dropped - min(said, limits.words)


def _cut(window: Window, needed: set[Item], tail_start: int) -> Cut:
    """Keep the first message, the current request, each round that has a needed message, and the tail."""
    before = _first_messages(window)
    tail = window.items[tail_start:]
    older = window.items[:tail_start]
    staying = set(tail)
    if not (tail and tail[0].is_from_user):
        said = [item for item in older if item.is_from_user]
        staying.update(said[-1:])
    for round_ in _rounds(older):
        if not needed.isdisjoint(round_):
            staying.update(round_)
    rest = [item for item in window.items if item is not window.handoff and item not in before]
    dropped = [item for item in rest if item not in staying]
    after = [item for item in rest if item in staying]
    return Cut(before, dropped, after)


def _first_messages(window: Window) -> list[Item]:
    """The user's first message, with any greeting or brief before it."""
    # Asides never stay ahead of the handoff: they would still show a pin or a permission after its removal.
    if window.handoff:
        ahead = window.items[: window.items.index(window.handoff)]
        return [item for item in ahead if not item.is_aside]
    turns = [item for item in window.items if not item.is_aside]
    for index, item in enumerate(turns[: policy.GREETINGS + 1]):
        if item.original.calls:
            break
        if item.is_from_user:
            return turns[: index + 1]
    return [item for item in turns[:1] if item.original.synthetic]


def _newest_round(window: Window) -> int:
    """Where the newest reply or message of the user's is."""
    for index in reversed(range(len(window.items))):
        item = window.items[index]
        if not item.call and not item.is_aside:
            return index
    return len(window.items)


def _tail_start(window: Window, limits: Limits) -> int:
    """Where the newest rounds begin that stay after a handoff. The newest of all always does."""
    items = window.items
    start = _newest_round(window)
    turn_start = None
    pointers = 0
    for index, tokens_since in _backwards(window, start, limits):
        item = items[index]
        pointers += item.is_cleared
        if item is window.handoff or tokens_since > limits.tail or pointers > limits.max_cleared * policy.TAIL_POINTERS:
            break
        if not item.call:
            start = index
        if item.is_from_user:
            turn_start = index
    # The start of a turn is the end of a task. That is a better place than any round, unless far less would stay.
    if turn_start is not None and weigh(items[turn_start:]) >= weigh(items[start:]) * policy.TURN_KEEPS:
        return turn_start
    return start


def _rounds(items: list[Item]) -> list[list[Item]]:
    """Each reply with its results, and each other message alone."""
    rounds: list[list[Item]] = []
    for item in items:
        if item.call and rounds:
            rounds[-1].append(item)
        else:
            rounds.append([item])
    return rounds
