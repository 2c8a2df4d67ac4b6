"""The parts of the prompt over a conversation. A part keeps its size and its first step until its own text changes."""

import json
from dataclasses import asdict

from holdall.context.meter import Size
from holdall.context.past import PastCall
from holdall.context.prompt import FRAME_OF_A_TOOL
from holdall.context.snapshots import Snapshot, snapshot_path
from holdall.inspection.timeline import Form, Mark, Piece

_TOOLS = "tools"
_KINDS = {_TOOLS: "prompt", "instructions": "prompt", "skills menu": "memory", "memory": "memory"}


class PromptParts:
    def __init__(self) -> None:
        self.pieces = {name: Piece(None, name, "") for name in _KINDS}
        self.sizes: dict[str, Size] = {}
        self._name: str | None = None
        self._snapshot = Snapshot()
        self._texts = dict.fromkeys(_KINDS, "")
        self._changes: dict[str, str] = {}  # What happened to each part since the last `settle`.

    def read(self, call: PastCall) -> None:
        """Take the prompt of this call, and estimate the parts that are new."""
        name = call.reply.call.get("prompt")
        if name == self._name:
            return
        snapshot = call.prompt()
        meter = call.window.meter
        for part, text in _texts_of(snapshot).items():
            if text == self._texts[part]:
                continue
            if part == _TOOLS:
                self.sizes[part] = meter.text(text, FRAME_OF_A_TOOL * len(snapshot.tools), "tools")
                self._changes[part] = _change_of_tools(self._snapshot, snapshot)
            else:
                self.sizes[part] = meter.text(text)
                self._changes[part] = f"{part} changed"
            self._texts[part] = text
            self.pieces[part].place = snapshot_path(call.session, "*")
        self._name = name
        self._snapshot = snapshot

    def settle(self, step: int) -> list[Mark]:
        """Give each new part its form, once the request's size has corrected the estimates."""
        is_first_prompt = not any(piece.forms for piece in self.pieces.values())
        changes = self._changes
        self._changes = {}
        for part, change in changes.items():
            why = "" if is_first_prompt else change
            form = Form(step, "whole", why, _KINDS[part], self.sizes[part].tokens, self._texts[part])
            self.pieces[part].forms.append(form)
        if is_first_prompt or not changes:
            return []
        return [Mark("prompt", "; ".join(changes.values()), [self.pieces[part] for part in changes])]


def _texts_of(snapshot: Snapshot) -> dict[str, str]:
    tools = "\n".join(json.dumps(asdict(spec), ensure_ascii=False) for spec in snapshot.tools)
    return dict(zip(_KINDS, (tools, *snapshot.sections), strict=True))


def _change_of_tools(old: Snapshot, new: Snapshot) -> str:
    old_names = [spec.name for spec in old.tools]
    new_names = [spec.name for spec in new.tools]
    added = [name for name in new_names if name not in old_names]
    removed = [name for name in old_names if name not in new_names]
    changes = []
    if added:
        changes.append(f"tools added: {', '.join(added)}")
    if removed:
        changes.append(f"tools removed: {', '.join(removed)}")
    return "; ".join(changes) or "tools changed"
