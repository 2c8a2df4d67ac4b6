"""Cost against visibility, as an SVG picture. For recorded.py."""

from html import escape
from math import ceil, floor
from typing import NamedTuple

COLOURS = ("#0072b2", "#d55e00", "#009e73")  # These are distinct for the colour-blind too.
LEFT = 70
TOP = 100
WIDTH = 660
HEIGHT = 320


class Point(NamedTuple):
    setting: str
    cost: float
    in_view: float


def chart(products, subtitle):
    """`products` has the points of each, with its default setting first."""
    points = [point for own in products.values() for point in own]
    last_tenth = ceil(10 * max(1, *(point.cost for point in points)) + 0.3)
    lowest_percent = floor(100 * min(point.in_view for point in points) - 0.5)

    def x_of(cost):
        return round(LEFT + WIDTH * 10 * cost / last_tenth, 1)

    def y_of(in_view):
        return round(TOP + HEIGHT * (100 - 100 * in_view) / (100 - lowest_percent), 1)

    parts = [
        text(LEFT, 28, "What an agent pays, and how much of what it needs stays in view", size=17),
        text(LEFT, 48, f"{subtitle}. A ring marks the default. Top left is best."),
        text(LEFT + WIDTH / 2, TOP + HEIGHT + 42, "billed tokens, as a share of those with no management", "middle"),
        f'<g transform="translate(20 {TOP + HEIGHT / 2}) rotate(-90)">{text(0, 0, "in view", "middle")}</g>',
    ]
    for tenth in range(last_tenth + 1):
        parts.append(f'<path d="M{x_of(tenth / 10)} {TOP}v{HEIGHT}" stroke="#eee"/>')
        parts.append(text(x_of(tenth / 10), TOP + HEIGHT + 18, f"{tenth / 10:.0%}", "middle"))
    for percent in range(100, lowest_percent - 1, -ceil((100 - lowest_percent) / 8)):
        parts.append(f'<path d="M{LEFT} {y_of(percent / 100)}h{WIDTH}" stroke="#eee"/>')
        parts.append(text(LEFT - 8, y_of(percent / 100) + 4, f"{percent}%", "end"))
    parts.append(f'<circle cx="{x_of(1)}" cy="{y_of(1)}" r="4" fill="#555"/>')
    parts.append(text(x_of(1), y_of(1) - 9, "no management", "middle", 11))

    for number, (product, own) in enumerate(products.items()):
        colour = COLOURS[number]
        parts.append(f'<rect x="{LEFT + 150 * number}" y="66" width="18" height="4" fill="{colour}"/>')
        parts.append(text(LEFT + 150 * number + 24, 72, product))
        places = sorted((x_of(point.cost), y_of(point.in_view)) for point in own)
        line = " ".join(f"{x},{y}" for x, y in places)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        for point in own:
            x = x_of(point.cost)
            y = y_of(point.in_view)
            parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>')
            if point is own[0]:
                parts.append(f'<circle cx="{x}" cy="{y}" r="8" fill="none" stroke="{colour}" stroke-width="1.5"/>')
            # The last two curves lie close together, so their labels go on opposite sides.
            if number == len(products) - 1:
                parts.append(text(x + 9, y + 15, point.setting, "start", 11, colour))
            elif (x, y) == places[-1]:
                parts.append(text(x, y - 12, point.setting, "middle", 11, colour))
            else:
                parts.append(text(x - 10, y - 6, point.setting, "end", 11, colour))

    size = f'width="{LEFT + WIDTH + 30}" height="{TOP + HEIGHT + 60}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


def text(x, y, words, anchor="start", size=12, colour="#222"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" font-size="{size}" fill="{colour}">{escape(words)}</text>'
