"""A report as an SVG picture: for each family, success above and cost below."""

from collections.abc import Iterator
from html import escape
from math import ceil, floor, log, log10
from typing import Any

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # apart for the colour-blind
_WIDTH, _HEIGHT, _LEFT, _GAP, _TOP = 260, 160, 80, 40, 110


def chart(report: dict[str, Any]) -> str:
    curves = report["curves"]
    families, policies = ([*dict.fromkeys(curve[key] for curve in curves)] for key in ("family", "policy"))
    points = [point for curve in curves for point in curve["points"]]
    cost = "cost" if all(point["cost"] for point in points) else "tokens"
    lengths = sorted({point["length"] for point in points})
    tops = {"success": 1.0, cost: _round_up(max((point[cost] for point in points), default=1))}
    model = "a scripted model" if report["model"] == "scripted" else report["model"]
    parts = [
        _text(_LEFT, 26, f"Success by horizon: {model}, window {report['window']:,}", size=16),
        _text(_LEFT, 46, "Bars are 95% Wilson intervals. A ring marks where a curve bends.", size=11),
    ]
    x = _LEFT
    for number, policy in enumerate(policies):
        parts.append(f'<rect x="{x}" y="64" width="18" height="4" fill="{_COLOURS[number % len(_COLOURS)]}"/>')
        parts.append(_text(x + 24, 70, policy))
        x += 44 + 7 * len(policy)
    for row, (measure, top) in enumerate(tops.items()):
        y, label = _TOP + row * (_HEIGHT + _GAP), {"cost": "US$ a trial", "tokens": "tokens a trial"}.get(measure)
        parts.append(f'<g transform="translate(20 {y + _HEIGHT // 2}) rotate(-90)">')
        parts.append(_text(0, 0, label or measure, "middle") + "</g>")
        for column, family in enumerate(families):
            own = {policies.index(curve["policy"]): curve for curve in curves if curve["family"] == family}
            title = _text(_WIDTH / 2, _HEIGHT + 36, "horizon (records)", "middle") if row else ""
            parts.append(f'<g transform="translate({_LEFT + column * (_WIDTH + _GAP)} {y})">')
            parts.append(title or _text(_WIDTH / 2, -14, family, "middle", 14))
            parts += [*_panel(own, lengths, measure, top, labelled=not column), "</g>"]
    width, height = max(_LEFT + len(families) * (_WIDTH + _GAP), x, 640), _TOP + 2 * (_HEIGHT + _GAP) + 10
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="sans-serif">\n<rect width="{width}" height="{height}" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _panel(curves: dict[int, Any], lengths: list[int], measure: str, top: float, labelled: bool) -> Iterator[str]:
    def across(length: int) -> float:
        return 20 + (_WIDTH - 40) * (log(length / lengths[0]) / log(lengths[-1] / lengths[0]) if lengths[1:] else 0.5)

    def up(value: float) -> float:
        return round(_HEIGHT * (1 - value / top), 1)

    for value in (top * quarter / 4 for quarter in range(5)):
        yield f'<path d="M0 {up(value)}h{_WIDTH}" stroke="#ddd"/>'
        label = f"{value:.0%}" if measure == "success" else f"{value / 1e3:,g}k" if top >= 4e3 else f"{value:g}"
        yield _text(-6, up(value) + 4, label, "end", 11) * labelled
    for length in lengths[:: ceil(len(lengths) / 8)]:
        yield _text(across(length), _HEIGHT + 20, str(length), "middle", 11)
    for number, curve in curves.items():
        colour = _COLOURS[number % len(_COLOURS)]
        shift = (number - max(curves) / 2) * 6  # so that equal curves do not hide each other
        places = [(round(across(p["length"]) + shift, 1), up(p[measure]), p) for p in curve["points"]]
        line = " ".join(f"{x},{y}" for x, y, _ in places)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
        for x, y, point in places:
            yield f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>'
            if measure == "success":
                low, high = map(up, point["interval"])
                yield f'<path d="M{x} {low}V{high}" stroke="{colour}" stroke-opacity="0.5" stroke-width="1.5"/>'
                if curve["bend"] and curve["bend"]["at"] == point["length"]:
                    yield f'<circle cx="{x}" cy="{y}" r="7" fill="none" stroke="{colour}" stroke-width="1.5"/>'


def _text(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    plain = escape("".join(filter(str.isprintable, text)))
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" font-size="{size}" fill="#222">{plain}</text>'


def _round_up(value: float) -> float:
    unit = 10.0 ** floor(log10(value or 1))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= value)
