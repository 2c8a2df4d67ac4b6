"""Timelines as one HTML file that loads nothing and runs only its own script."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from holdall.errors import StorageError
from holdall.inspection.timeline import KINDS, Piece, Timeline


def write_page(path: str | os.PathLike[str], *timelines: Timeline) -> None:
    """Write the page so that only its owner can read it: it holds the conversations' text."""
    page = _render(timelines).encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if Path(path).is_file():
                Path(path).chmod(0o600)
            file.write(page)
    except OSError as error:
        raise StorageError(f"The page could not be written to {os.fspath(path)}: {error.strerror}.") from None


def _render(timelines: Iterable[Timeline]) -> str:
    texts: dict[str, int] = {}
    conversations = [_pack(timeline, texts) for timeline in _with_subagents(timelines)]
    content = {"kinds": KINDS, "conversations": conversations, "texts": [*texts]}
    data = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    style, script = _asset("page.css"), _asset("chart.js") + _asset("page.js")
    return Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        data=data.replace("<", "\\u003c"),  # so that no text can end the element that holds it
    )


def _pack(timeline: Timeline, texts: dict[str, int]) -> dict[str, Any]:
    """Each text, piece and list of pieces is written once, and named by its number."""
    pieces = {piece: number for number, piece in enumerate(timeline.pieces)}
    lists: dict[int, tuple[int, list[int]]] = {}

    def text(value: str) -> int:
        return texts.setdefault(value, len(texts))

    def listed(members: list[Piece]) -> int:
        if id(members) not in lists:
            lists[id(members)] = len(lists), [pieces.setdefault(piece, len(pieces)) for piece in members]
        return lists[id(members)][0]

    steps = [
        step.facts()
        | {"kinds": [*step.kinds.values()], "scale": round(step.scale, 5), "reply": text(step.reply)}
        | {"lists": [listed(step.prompt), listed(step.order)]}
        for step in timeline.steps
    ]
    return {
        "name": timeline.name,
        "task": timeline.task,
        "startedAt": timeline.started_at,
        "subagents": [child.name for child in timeline.subagents],
        "totals": timeline.totals(),
        "steps": steps,
        "lists": [members for _, members in lists.values()],
        "pieces": [
            {"record": p.record, "who": p.who, "place": p.place, "about": p.about}
            | {"forms": [[f.step, f.state, f.why, f.kind, round(f.tokens, 1), text(f.text)] for f in p.forms]}
            for p in pieces
        ],
    }


def _with_subagents(timelines: Iterable[Timeline]) -> Iterator[Timeline]:
    for timeline in timelines:
        yield timeline
        yield from _with_subagents(timeline.subagents)


def _asset(name: str) -> str:
    return (files("holdall.inspection") / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
