"""The size of a request: estimated once for each piece, and corrected by what the provider reports."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from holdall import tokens
from holdall.messages import Media, Message, Opaque

_FRAME, _CALL_FRAME, _IMAGE, _PDF_PAGE = 4, 8, 1_600, 2_300
_OWN_WAY = ("media", "tools")
_PDF_PAGES = re.compile(rb"/Type\s*/Page\b")


@dataclass(slots=True)
class Size:
    base: int
    kind: str
    tokens: float
    margin: float
    """What `tokens` was multiplied by, to be safe until a provider has counted it."""
    plain: int = 0
    """The part of `base` that is plain text, which every provider counts much alike."""
    counted: bool = False

    def drop_margin(self) -> None:
        self.tokens, self.margin = self.tokens / self.margin, 1.0


class Meter:
    def __init__(self, tokenizer: Callable[[str], int] | None = None) -> None:
        self._tokenizer, self._margin = tokenizer, 1.05 if tokenizer else 1.2
        self._ratios: dict[str, float] = {}  # the provider's tokens for one of ours, by kind of text
        self._evidence: dict[str, int] = {}
        self._unexplained = 0.0

    @property
    def worst_ratio(self) -> float:
        """How many of this provider's tokens one estimated token has been seen to cost."""
        return max([1.0, *(ratio for kind, ratio in self._ratios.items() if kind not in _OWN_WAY)])

    def count(self, text: str) -> int:
        """The likely count, with no margin."""
        return round(self.text(text).tokens / self._margin)

    def text(self, text: str, more: int = 0, kind: str | None = None) -> Size:
        """`kind` is for what each provider counts in a way of its own, and so says nothing about its tokenizer."""
        base, found = (self._tokenizer(text), "exact") if self._tokenizer else tokens.estimate(text)
        plain, base, kind = 0 if kind else base, base + more, kind or found
        return Size(base, kind, base * self._ratio(kind) * self._margin, self._margin, plain)

    def message(self, message: Message, whole: Message | None = None) -> Size:
        """`whole` is what `message` was shortened from."""
        text, more = _written(message), _FRAME + _CALL_FRAME * len(message.calls)
        if opaque := [part for part in message.parts if isinstance(part, Opaque)]:
            # Encrypted reasoning costs what it took to write, which its length tells only roughly.
            if message.usage and message.usage.output:
                more += max(message.usage.output - tokens.count(_written(whole or message)), 0)
            else:
                more += sum(len(str(part.data)) for part in opaque) // 4
        media = sum(map(_media_tokens, message.media))
        return self.text(text, more + media, "media" if media > len(text) / 4 else None)

    def total(self, sizes: Sequence[Size]) -> int:
        return int((sum([size.tokens for size in sizes]) + self._unexplained) * 1.02) + 1

    def observe(self, sizes: Sequence[Size], reported: int) -> None:
        """Learn from a request that had these pieces. What is new in it explains the difference."""
        base = sum([size.base for size in sizes])
        least = sum([0.9 * min(size.plain, size.tokens) if size.counted else 0.6 * size.plain for size in sizes])
        # Some servers report nothing, only what missed their cache, what they cut it to, or a sum over many calls.
        if not max(base / 4, least) < reported < base * 6 + 5_000:
            return
        new = [size for size in sizes if not size.counted and size.base]
        for size in new:
            size.drop_margin()
            size.counted = True
        error = reported - sum([size.tokens for size in sizes]) - self._unexplained
        weights = [size.tokens * self._doubt(size.kind) ** 2 for size in new]
        weight = sum(weights)
        for size, share in zip(new, weights, strict=True):
            corrected = min(max(size.tokens + error * share / weight, size.base * 0.6), size.base * 5)
            size.tokens, evidence = corrected, self._evidence.get(size.kind, 0)
            trust = size.base / (size.base + min(evidence, 4_000) + 100)
            ratio = self._ratio(size.kind) * (1 - trust) + corrected / size.base * trust
            self._ratios[size.kind] = max(ratio, 0.85)  # one easy text must not use up the margin for the next
            self._evidence[size.kind] = evidence + size.base
        self._unexplained = reported - sum([size.tokens for size in sizes])

    def forget_surplus(self) -> None:
        """After pieces left: what the provider counted less than we did may have left with them."""
        self._unexplained = max(self._unexplained, 0.0)

    def _ratio(self, kind: str) -> float:
        return self._ratios.get(kind) or tokens.CAUTION.get(kind, 1.0)

    def _doubt(self, kind: str) -> float:
        unknown = 1.0 if kind in _OWN_WAY else 1 - 1 / tokens.CAUTION.get(kind, 1.0)
        return 0.1 + unknown * 500 / (500 + self._evidence.get(kind, 0))


def _written(message: Message) -> str:
    return message.text + "".join(call.name + call.arguments for call in message.calls)


def _media_tokens(media: Media) -> int:
    if media.mime != "application/pdf":
        return _IMAGE
    return _PDF_PAGE * (len(_PDF_PAGES.findall(media.data)) or len(media.data) // 50_000 + 1)
