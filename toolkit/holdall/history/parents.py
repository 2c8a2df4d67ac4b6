"""Which conversation started which. The files decide it, never a name alone."""

import hashlib
import json
import re

from holdall.errors import InvalidInput, NotFound
from holdall.history import markdown
from holdall.history.names import session_name
from holdall.history.parts import HEADER_BYTES, list_parts, part_path, read_part
from holdall.history.records import Record
from holdall.storage import Files

# Release 0.1 recorded no parent. It named a child "<parent>~<suffix>", and the parent's files can confirm the suffix.
_TASK_SUFFIX = re.compile(r"(?P<record>\d{1,9})\.\d+-(?P<mark>[0-9a-f]{6})")
_GRAPH_SUFFIX = re.compile(r"[0-9a-f]{16}")


def read_parent(files: Files, folder: str) -> str | None:
    """The name of the conversation or plan run that started the conversation in `folder`."""
    try:
        header = markdown.parse_header(files.read(part_path(folder, 1), 0, HEADER_BYTES))
    except NotFound:
        header = {}
    if "parent" in header:
        return str(header["parent"]) or None
    return _unrecorded_parent(files, folder)


def _unrecorded_parent(files: Files, folder: str) -> str | None:
    parent_folder, tilde, suffix = folder.rpartition("~")
    if not tilde or parent_folder.endswith("/"):
        return None
    try:
        is_child = (
            _is_task_of(files, folder, parent_folder, suffix)
            or _is_step_of(files, parent_folder, session_name(suffix))
            or _is_inner_graph(files, folder, suffix)
        )
    except (NotFound, InvalidInput):
        return None
    return session_name(parent_folder) if is_child else None


def _is_task_of(files: Files, folder: str, parent_folder: str, suffix: str) -> bool:
    """Whether the parent has the tool call that the suffix was made from."""
    named = _TASK_SUFFIX.fullmatch(suffix)
    if not named:
        return False
    reply = _find_record(files, parent_folder, int(named["record"]))
    if not reply or not reply.message:
        return False
    for call in reply.message.calls:
        mark = hashlib.sha256(ascii((reply.at, call.id, call.arguments)).encode()).hexdigest()
        if mark.startswith(named["mark"]):
            return True
    # An edit of the call voids the mark. The task's result also says where the subagent's history is.
    pointer = f"(The subagent's history is in {folder}/)".encode()
    return any(pointer in files.read(path) for path in list_parts(files, parent_folder))


def _is_step_of(files: Files, run_folder: str, step: str) -> bool:
    """Whether a checkpoint of the plan run in `run_folder` names this step."""
    for info in files.list(f"{run_folder}/.plan"):
        try:
            checkpoint = json.loads(files.read(info.path))
        except ValueError:
            continue
        if isinstance(checkpoint, dict) and checkpoint.get("step") == step:
            return True
    return False


def _is_inner_graph(files: Files, folder: str, suffix: str) -> bool:
    """Whether the LangChain adapter wrote this conversation, under the name that it gives an agent inside a graph."""
    if not _GRAPH_SUFFIX.fullmatch(suffix):
        return False
    first = _find_record(files, folder, 1)
    if not first or not first.message:
        return False
    return "langchain" in first.message.extra.get("holdall:host", {})


def _find_record(files: Files, folder: str, number: int) -> Record | None:
    for path in list_parts(files, folder):
        for record in read_part(files, path):
            if record.number == number:
                return record
    return None
