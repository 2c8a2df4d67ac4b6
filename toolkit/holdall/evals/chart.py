"""A report as an SVG picture: for each family, success above and cost below."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from math import ceil, floor, log, log10
from typing import Any

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""These are distinct for the colour-blind too."""
_AXIS_TITLES = {"success": "success", "cost": "US$ a trial", "tokens": "tokens a trial"}

# In pixels.
_PANEL_WIDTH = 260
_PANEL_HEIGHT = 160
_PADDING = 20
_LEFT = 80
_TOP = 110
_GAP = 40
_LEAST_WIDTH = 640
_SHIFT = 6  # Between policies, so that equal curves do not hide each other.

_MOST_LENGTH_LABELS = 8


def chart(report: dict[str, Any]) -> str:
    """The text of an SVG file, from what `Horizon.report` gave."""
    curves = report["curves"]
    families = list(dict.fromkeys(curve["family"] for curve in curves))
    policies = list(dict.fromkeys(curve["policy"] for curve in curves))
    points = [point for curve in curves for point in curve["points"]]
    lengths = sorted({point["length"] for point in points})
    cost = "cost" if all(point["cost"] for point in points) else "tokens"
    highest_cost = max((point[cost] for point in points), default=1)
    rows = [_Row("success", 1.0, lengths, policies), _Row(cost, _round_up(highest_cost), lengths, policies)]

    model = "a scripted model" if report["model"] == "scripted" else report["model"]
    legend, legend_end = _legend(policies)
    parts = [
        _text(_LEFT, 26, f"Success by horizon: {model}, window {report['window']:,}", size=16),
        _text(_LEFT, 46, "Bars are 95% Wilson intervals. A ring marks where a curve bends.", size=11),
        *legend,
    ]
    for number, row in enumerate(rows):
        y = _TOP + number * (_PANEL_HEIGHT + _GAP)
        title = _text(0, 0, _AXIS_TITLES[row.measure], "middle")
        parts.append(f'<g transform="translate(20 {y + _PANEL_HEIGHT // 2}) rotate(-90)">{title}</g>')
        for column, family in enumerate(families):
            parts.append(f'<g transform="translate({_LEFT + column * (_PANEL_WIDTH + _GAP)} {y})">')
            parts += row.frame(family, has_values=column == 0)
            for curve in curves:
                if curve["family"] == family:
                    parts += row.curve(curve)
            parts.append("</g>")

    width = max(_LEFT + len(families) * (_PANEL_WIDTH + _GAP), legend_end, _LEAST_WIDTH)
    height = _TOP + len(rows) * (_PANEL_HEIGHT + _GAP) + 10
    size = f'width="{width}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" font-family="sans-serif">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


@dataclass(frozen=True, slots=True)
class _Row:
    """The panels of one measure, which share their axes."""

    measure: str
    top: float
    lengths: list[int]
    policies: list[str]

    def frame(self, family: str, *, has_values: bool) -> Iterator[str]:
        if self.measure == "success":
            yield _text(_PANEL_WIDTH / 2, -14, family, "middle", 14)
        else:
            yield _text(_PANEL_WIDTH / 2, _PANEL_HEIGHT + 36, "horizon (records)", "middle")
        for quarter in range(5):
            value = self.top * quarter / 4
            yield f'<path d="M0 {self._y(value)}h{_PANEL_WIDTH}" stroke="#ddd"/>'
            if has_values:
                yield _text(-6, self._y(value) + 4, self._label(value), "end", 11)
        for length in self.lengths[:: ceil(len(self.lengths) / _MOST_LENGTH_LABELS)]:
            yield _text(self._x(length), _PANEL_HEIGHT + 20, str(length), "middle", 11)

    def curve(self, curve: dict[str, Any]) -> Iterator[str]:
        number = self.policies.index(curve["policy"])
        colour = _colour(number)
        shift = (number - (len(self.policies) - 1) / 2) * _SHIFT
        corners = []
        for point in curve["points"]:
            x = round(self._x(point["length"]) + shift, 1)
            y = self._y(point[self.measure])
            corners.append(f"{x},{y}")
            yield f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>'
            if self.measure != "success":
                continue
            low, high = map(self._y, point["interval"])
            yield f'<path d="M{x} {low}V{high}" stroke="{colour}" stroke-opacity="0.5" stroke-width="1.5"/>'
            if curve["bend"] and curve["bend"]["at"] == point["length"]:
                yield f'<circle cx="{x}" cy="{y}" r="7" fill="none" stroke="{colour}" stroke-width="1.5"/>'
        yield f'<polyline points="{" ".join(corners)}" fill="none" stroke="{colour}" stroke-width="2"/>'

    def _x(self, length: int) -> float:
        """Lengths are on a logarithmic scale."""
        if len(self.lengths) == 1:
            return _PANEL_WIDTH / 2
        share = log(length / self.lengths[0]) / log(self.lengths[-1] / self.lengths[0])
        return _PADDING + (_PANEL_WIDTH - 2 * _PADDING) * share

    def _y(self, value: float) -> float:
        return round(_PANEL_HEIGHT * (1 - value / self.top), 1)

    def _label(self, value: float) -> str:
        if self.measure == "success":
            return f"{value:.0%}"
        if self.top >= 4_000:
            return f"{value / 1_000:,g}k"
        return f"{value:g}"


def _legend(policies: list[str]) -> tuple[list[str], int]:
    """Its parts, and where it ends."""
    parts = []
    x = _LEFT
    for number, policy in enumerate(policies):
        parts.append(f'<rect x="{x}" y="64" width="18" height="4" fill="{_colour(number)}"/>')
        parts.append(_text(x + 24, 70, policy))
        x += 44 + 7 * len(policy)
    return parts, x


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _text(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    plain = escape("".join(filter(str.isprintable, text)))
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" font-size="{size}" fill="#222">{plain}</text>'


def _round_up(value: float) -> float:
    """The next number that has round quarters."""
    unit = 10.0 ** floor(log10(value or 1))
    return next(factor * unit for factor in (1, 2, 4, 6, 8, 10) if factor * unit >= value)
