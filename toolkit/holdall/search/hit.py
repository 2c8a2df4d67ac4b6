"""What a search returns."""

from dataclasses import dataclass, replace

_WINDOWS_PER_EXCERPT = 8
"""An excerpt is chosen among windows that overlap by all but this share of their size."""


@dataclass(frozen=True, slots=True)
class Hit:
    """One passage that a search found."""

    path: str
    line: int
    """Where `text` starts, counted from 1. `read_file(path, offset=line - 1)` opens it."""
    text: str
    """An unbroken piece of one message or file."""
    date: str | None = None
    """YYYY-MM-DD: when it was said, or when the file last changed."""
    speaker: str | None = None
    """A message's name, or else its tool or role."""
    kind: str = "history"
    session: str | None = None
    page: int | None = None
    """In a PDF, the page, counted from 1."""

    @property
    def heading(self) -> str:
        """Its place, date and speaker on one line."""
        parts = [f"{self.path}:{self.line}"]
        if self.page:
            parts.append(f"page {self.page}")
        if self.date:
            parts.append(self.date)
        if self.speaker:
            parts.append(" ".join(self.speaker.split()))
        return " · ".join(parts)

    def excerpt(self, query: str, size: int) -> "Hit":
        """This hit, cut to the `size` characters that match `query` best."""
        if len(self.text) <= size:
            return self
        start = _best_start(self.text, query, size)
        text = self.text[start : start + size]
        if start > 0:
            text = "…" + text
        if start + size < len(self.text):
            text += "…"
        return replace(self, text=text, line=self.line + self.text.count("\n", 0, start))


def _best_start(text: str, query: str, size: int) -> int:
    from holdall.search.matching import query_terms
    from holdall.terms import terms

    wanted = set(query_terms(query))
    step = max(size // _WINDOWS_PER_EXCERPT, 1)
    best_start = 0
    most = 0
    for start in range(0, len(text), step):
        found = len(wanted.intersection(terms(text[start : start + size]).split()))
        # The window slides on while it loses nothing, so that the match comes early and survives a later cut.
        is_as_good = found == most > 0 and start <= best_start + 2 * step
        if found > most or is_as_good:
            best_start = max(start - step, 0)
            most = found
    return best_start
