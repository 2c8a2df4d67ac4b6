"""The size of a request: estimated once for each piece, and corrected by what the provider reports."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from holdall import tokens
from holdall.messages import Media, Message, Opaque

# What providers add, in tokens.
_MESSAGE_FRAME = 4
_CALL_FRAME = 8
_IMAGE = 1_600
_PDF_PAGE = 2_300
_PDF_BYTES_PER_PAGE = 50_000

# How far an estimate leans high: before a provider has counted it, with a real tokenizer, and always.
_MARGIN = 1.2
_TOKENIZER_MARGIN = 1.05
_TOTAL_MARGIN = 1.02

# How far one report may move an estimate.
_LOWEST_CORRECTION = 0.6
_HIGHEST_CORRECTION = 5
_LOWEST_RATIO = 0.85  # One easy text must not use up the margin for the next.
_MOST_EVIDENCE = 4_000  # Tokens. A ratio that rests on more could no longer follow a change of text.

_PROVIDER_SPECIFIC = ("media", "tools")
"""Kinds that each provider counts in a way of its own, and that so say nothing about its tokenizer."""
_PDF_PAGES = re.compile(rb"/Type\s*/Page\b")


@dataclass(slots=True)
class Size:
    base: int
    """The estimate before any correction."""
    kind: str
    """The kind of text, such as `latin` or `cjk`. Each kind has its own correction."""
    tokens: float
    """The best figure so far."""
    margin: float
    """What `tokens` was multiplied by, to be safe until a provider has counted it."""
    plain: int = 0
    """The part of `base` that is plain text, which every provider counts much alike."""
    reasoning: int = 0
    """The part of `base` that is the model's reasoning."""
    counted: bool = False
    """A provider has reported the size of a request that held it."""

    def drop_margin(self) -> None:
        self.tokens /= self.margin
        self.margin = 1.0


class Meter:
    def __init__(self, tokenizer: Callable[[str], int] | None = None) -> None:
        self._tokenizer = tokenizer
        self._margin = _TOKENIZER_MARGIN if tokenizer else _MARGIN
        self._ratios: dict[str, float] = {}  # The provider's tokens for one of ours, by kind of text.
        self._evidence: dict[str, int] = {}  # How many tokens each ratio rests on.
        self._unexplained = 0.0  # What the provider counted beyond the sum of the pieces.

    @property
    def worst_ratio(self) -> float:
        """How many of this provider's tokens one estimated token has been seen to cost."""
        ratios = [ratio for kind, ratio in self._ratios.items() if kind not in _PROVIDER_SPECIFIC]
        return max([1.0, *ratios])

    def count(self, text: str) -> int:
        """The likely count, with no margin."""
        return round(self.text(text).tokens / self._margin)

    def text(self, text: str, more: int = 0, kind: str | None = None) -> Size:
        """The size of `text` and `more` tokens. Give a `kind` for what each provider counts in its own way."""
        if self._tokenizer:
            estimate = tokens.Estimate(self._tokenizer(text), "exact")
        else:
            estimate = tokens.estimate(text)
        plain = 0 if kind else estimate.tokens
        kind = kind or estimate.kind
        base = estimate.tokens + more
        return Size(base, kind, base * self._ratio(kind) * self._margin, self._margin, plain)

    def message(self, message: Message, original: Message | None = None) -> Size:
        """`original` is what `message` was shortened from."""
        text = _written(message)
        frames = _MESSAGE_FRAME + _CALL_FRAME * len(message.calls)
        reasoning = _reasoning_tokens(original or message)
        media = sum(map(media_tokens, message.media))
        is_mostly_media = media > len(text) / 4
        size = self.text(text, frames + reasoning + media, "media" if is_mostly_media else None)
        size.reasoning = reasoning
        return size

    def total(self, sizes: Sequence[Size]) -> int:
        return int((_sum(sizes) + self._unexplained) * _TOTAL_MARGIN) + 1

    def observe(self, sizes: Sequence[Size], reported: int) -> None:
        """Learn from a request that had these pieces. Those that are new in it explain the difference."""
        if not _is_whole_request(sizes, reported):
            return
        new = [size for size in sizes if not size.counted and size.base]
        for size in new:
            size.drop_margin()
            size.counted = True
        error = reported - _sum(sizes) - self._unexplained
        # The larger a piece is, and the less is known of its kind, the more of the error is its own.
        weights = [size.tokens * self._doubt(size.kind) ** 2 for size in new]
        total_weight = sum(weights)
        for size, weight in zip(new, weights, strict=True):
            self._correct(size, size.tokens + error * weight / total_weight)
        self._unexplained = reported - _sum(sizes)

    def forget_surplus(self) -> None:
        """Call this when pieces leave. What the provider counted less than we did may have left with them."""
        self._unexplained = max(self._unexplained, 0.0)

    def _correct(self, size: Size, observed: float) -> None:
        size.tokens = min(max(observed, size.base * _LOWEST_CORRECTION), size.base * _HIGHEST_CORRECTION)
        evidence = self._evidence.get(size.kind, 0)
        trust = size.base / (size.base + min(evidence, _MOST_EVIDENCE) + 100)
        ratio = self._ratio(size.kind) * (1 - trust) + size.tokens / size.base * trust
        self._ratios[size.kind] = max(ratio, _LOWEST_RATIO)
        self._evidence[size.kind] = evidence + size.base

    def _ratio(self, kind: str) -> float:
        return self._ratios.get(kind) or tokens.CAUTION.get(kind, 1.0)

    def _doubt(self, kind: str) -> float:
        """How unsure an estimate of this kind is. It falls towards 0.1 as reports come in."""
        at_first = 1.0 if kind in _PROVIDER_SPECIFIC else 1 - 1 / tokens.CAUTION.get(kind, 1.0)
        return 0.1 + at_first * 500 / (500 + self._evidence.get(kind, 0))


def media_tokens(media: Media) -> int:
    if media.mime != "application/pdf":
        return _IMAGE
    pages = len(_PDF_PAGES.findall(media.data)) or len(media.data) // _PDF_BYTES_PER_PAGE + 1
    return _PDF_PAGE * pages


def _is_whole_request(sizes: Sequence[Size], reported: int) -> bool:
    """Some servers report nothing, only what missed their cache, what they cut it to, or a sum over many calls."""
    base = sum([size.base for size in sizes])
    counted = sum([min(size.plain, size.tokens) for size in sizes if size.counted])
    estimated = sum([size.plain for size in sizes if not size.counted])
    least = max(base / 4, 0.9 * counted + _LOWEST_CORRECTION * estimated)
    return least < reported < base * 6 + 5_000


def _sum(sizes: Sequence[Size]) -> float:
    return sum([size.tokens for size in sizes])


def _written(message: Message) -> str:
    return message.text + "".join(call.name + call.arguments for call in message.calls)


def _reasoning_tokens(message: Message) -> int:
    opaque = [part for part in message.parts if isinstance(part, Opaque)]
    if not opaque:
        return 0
    # Encrypted reasoning costs what it took to write, which its length tells only roughly.
    if message.usage and message.usage.output:
        return max(message.usage.output - tokens.count(_written(message)), 0)
    return sum(len(str(part.data)) for part in opaque) // 4
