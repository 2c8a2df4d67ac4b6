"""Timelines as one HTML file that loads nothing and runs only its own script."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from holdall.errors import HoldallError, StorageError
from holdall.inspection.timeline import KINDS, Mark, Piece, Step, Timeline
from holdall.messages import Media
from holdall.storage import Files
from holdall.storage.paths import HISTORY, RESULTS, within

FILE_BYTES = 2_000_000
"""The page holds at most this much of an offloaded text, and no larger image."""
ALL_FILES_BYTES = 30_000_000
"""The same for all of them together."""

_SCRIPTS = ("basics.js", "chart.js", "rows.js", "step.js", "search.js", "overview.js", "page.js")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_PRIVATE = 0o600


def write_page(path: str | os.PathLike[str], *timelines: Timeline) -> None:
    """Write the page so that only its owner can read it: it holds the conversations' text."""
    page = _render(timelines).encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, _PRIVATE)) as file:
            if Path(path).is_file():  # An older file keeps its mode, and a device's must not be changed.
                Path(path).chmod(_PRIVATE)
            file.write(page)
    except OSError as error:
        raise StorageError(f"The page could not be written to {os.fspath(path)}: {error.strerror}.") from None


def _render(timelines: Iterable[Timeline]) -> str:
    packer = _Packer()
    conversations = [packer.conversation(timeline) for timeline in _with_subagents(timelines)]
    content = {"kinds": KINDS, "conversations": conversations, "texts": list(packer.texts)}
    data = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    style = _asset("page.css")
    script = "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        data=data.replace("<", "\\u003c"),  # No text can then end the element that holds it.
    )


class _Packer:
    """Each text, piece and list of pieces is written once, and named by its number."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self._bytes_left = ALL_FILES_BYTES

    def conversation(self, timeline: Timeline) -> dict[str, Any]:
        pieces = {piece: number for number, piece in enumerate(timeline.prompt + timeline.pieces)}
        orders = {id(step.order): step.order for step in timeline.steps}
        order_numbers = {identity: number for number, identity in enumerate(orders)}
        return {
            "name": timeline.name,
            "task": timeline.task,
            "startedAt": timeline.started_at,
            "subagents": [child.name for child in timeline.subagents],
            "totals": timeline.totals(),
            "steps": [self._step(step, pieces, order_numbers[id(step.order)]) for step in timeline.steps],
            "orders": [[pieces[piece] for piece in order] for order in orders.values()],
            "pieces": [self._piece(piece, timeline.files) for piece in pieces],
        }

    def _step(self, step: Step, pieces: dict[Piece, int], order: int) -> dict[str, Any]:
        def with_pieces(mark: Mark) -> dict[str, Any]:
            return mark.facts() | {"pieces": [pieces[piece] for piece in mark.pieces]}

        return step.facts() | {
            "kinds": list(step.kinds.values()),
            "marks": [with_pieces(mark) for mark in step.marks],
            "reply": self._text(step.reply),
            "order": order,
        }

    def _piece(self, piece: Piece, files: Files) -> dict[str, Any]:
        forms = [form._replace(tokens=round(form.tokens))._asdict() for form in piece.forms]
        for form in forms:
            form["text"] = self._text(form["text"])
        packed: dict[str, Any] = {
            "record": piece.record,
            "who": piece.who,
            "place": piece.place,
            "about": piece.about,
            "original": self._text(piece.original),
            "forms": forms,
        }
        if piece.record and piece.is_handoff:
            packed["isHandoff"] = True
        if piece.file:
            packed["file"] = self._offloaded(files, piece.file)
        if piece.media:
            packed["media"] = [self._attachment(files, media) for media in piece.media]
        return packed

    def _offloaded(self, files: Files, path: str) -> dict[str, Any]:
        packed = _stored_file(files, path)
        if packed["size"]:
            data = self._read(files, path, packed["size"])
            packed["text"] = self._text(data.decode(errors="replace"))
            packed["held"] = len(data)
        return packed

    def _attachment(self, files: Files, media: Media) -> dict[str, Any]:
        if not media.path:  # The page never fetches an address.
            return {"mime": media.mime, "place": media.url or media.name, "isElsewhere": True}
        packed = _stored_file(files, media.path)
        packed["mime"] = media.mime
        if media.mime in _IMAGES and packed["size"] and packed["size"] <= min(FILE_BYTES, self._bytes_left):
            data = base64.b64encode(self._read(files, media.path, packed["size"])).decode()
            packed["image"] = self._text(f"data:{media.mime};base64,{data}")
        return packed

    def _read(self, files: Files, path: str, size: int) -> bytes:
        wanted = min(size, FILE_BYTES, self._bytes_left)
        self._bytes_left -= wanted
        return files.read(path, 0, wanted) if wanted else b""

    def _text(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))


def _stored_file(files: Files, path: str) -> dict[str, Any]:
    """Where a file is and its size, which is None if it is gone. On a local disk it also gets a link."""
    missing = {"place": path, "size": None}
    try:
        # A history may have been edited, and must not draw other files into a page that is shared.
        info = files.stat(path)
        if info is None or not (within(info.path, RESULTS) or within(info.path, HISTORY)):
            return missing
    except HoldallError:
        return missing
    local = files.local_path(path)
    if local is None:
        return {"place": path, "size": info.size}
    return {"place": local, "size": info.size, "link": Path(local).absolute().as_uri()}


def _with_subagents(timelines: Iterable[Timeline]) -> Iterator[Timeline]:
    for timeline in timelines:
        yield timeline
        yield from _with_subagents(timeline.subagents)


def _asset(name: str) -> str:
    return (resources.files("holdall.inspection") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
