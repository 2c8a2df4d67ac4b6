"""The size of a request: estimated once for each piece, and corrected by what the provider reports."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from holdall import tokens
from holdall.messages import Media, Message, Opaque

_FRAME, _CALL_FRAME, _IMAGE, _PDF_PAGE = 4, 8, 1_600, 2_300
_PDF_PAGES = re.compile(rb"/Type\s*/Page\b")


@dataclass(slots=True)
class Size:
    base: int
    kind: str
    tokens: float
    """With a margin, until a provider has counted it."""
    counted: bool = False


class Meter:
    def __init__(self, tokenizer: Callable[[str], int] | None = None) -> None:
        self._tokenizer, self._margin = tokenizer, 1.05 if tokenizer else 1.2
        self._ratios: dict[str, float] = {}  # the provider's tokens for one of ours, by kind of text
        self._evidence: dict[str, int] = {}
        self._unexplained = 0.0

    @property
    def worst_ratio(self) -> float:
        """How many of this provider's tokens one estimated token has been seen to cost."""
        return max([1.0, *(ratio for kind, ratio in self._ratios.items() if kind != "media")])

    def count(self, text: str) -> int:
        """The likely count, with no margin."""
        return round(self.text(text).tokens / self._margin)

    def likely(self, size: Size) -> int:
        return round(size.tokens if size.counted else size.tokens / self._margin)

    def text(self, text: str, more: int = 0, media: int = 0) -> Size:
        base, kind = (self._tokenizer(text), "exact") if self._tokenizer else tokens.estimate(text)
        kind, base = "media" if media > base else kind, base + more + media
        return Size(base, kind, base * self._ratio(kind) * self._margin)

    def message(self, message: Message) -> Size:
        calls = message.calls
        text = message.text + "".join(call.name + call.arguments for call in calls)
        more = _FRAME + _CALL_FRAME * len(calls)
        if opaque := [part for part in message.parts if isinstance(part, Opaque)]:
            # Encrypted reasoning costs what it took to write, which its length tells only roughly.
            written = message.usage.output if message.usage else 0
            more += max(written - len(text) // 4, 0) if written else sum(len(str(part.data)) for part in opaque) // 4
        return self.text(text, more, sum(map(_media_tokens, message.media)))

    def total(self, sizes: Sequence[Size]) -> int:
        return int((sum([size.tokens for size in sizes]) + self._unexplained) * 1.02) + 1

    def observe(self, sizes: Sequence[Size], reported: int) -> None:
        """Learn from a request that had these pieces. What is new in it explains the difference."""
        base = sum([size.base for size in sizes])
        if not base / 4 < reported < base * 6 + 5_000:  # some servers report nothing, or a sum over many calls
            return
        new = [size for size in sizes if not size.counted and size.base]
        for size in new:
            size.tokens, size.counted = size.tokens / self._margin, True
        error = reported - sum([size.tokens for size in sizes]) - self._unexplained
        weights = [size.tokens * self._doubt(size.kind) ** 2 for size in new]
        weight = sum(weights)
        for size, share in zip(new, weights, strict=True):
            corrected = min(max(size.tokens + error * share / weight, size.base * 0.6), size.base * 5)
            size.tokens, evidence = corrected, self._evidence.get(size.kind, 0)
            trust = size.base / (size.base + min(evidence, 4_000) + 100)
            self._ratios[size.kind] = self._ratio(size.kind) * (1 - trust) + corrected / size.base * trust
            self._evidence[size.kind] = evidence + size.base
        self._unexplained = reported - sum([size.tokens for size in sizes])

    def forget_surplus(self) -> None:
        """After pieces left: what the provider counted less than we did may have left with them."""
        self._unexplained = max(self._unexplained, 0.0)

    def _ratio(self, kind: str) -> float:
        return self._ratios.get(kind) or tokens.CAUTION.get(kind, 1.0)

    def _doubt(self, kind: str) -> float:
        unknown = 1.0 if kind == "media" else 1 - 1 / tokens.CAUTION.get(kind, 1.0)
        return 0.1 + unknown * 500 / (500 + self._evidence.get(kind, 0))


def _media_tokens(media: Media) -> int:
    if media.mime != "application/pdf":
        return _IMAGE
    return _PDF_PAGE * (len(_PDF_PAGES.findall(media.data)) or len(media.data) // 50_000 + 1)
