"""A run's record: numbered files, each written once, so that two runners can never both write the next one."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from holdall.errors import Conflict, HistoryError, NotFound
from holdall.history import Session
from holdall.messages import ToolCall, Usage
from holdall.plans.schema import Plan
from holdall.storage import Files
from holdall.workspace import Workspace

FORMAT = 1


class Used(BaseModel):
    """What a step was given of one thing, and why."""

    type: str
    id: str
    form: Literal["whole", "preview", "left_out"]
    why: str
    path: str | None = None
    tokens: int | None = None
    """Of the whole text."""


class Fetched(BaseModel):
    call: ToolCall
    path: str
    step: str
    time: float


class Checkpoint(BaseModel):
    """What is new since the one before. Unknown keys are passed over, so a later release may add some."""

    format: int = FORMAT
    event: Literal["started", "fetched", "began", "stopped", "finished"]
    step: str = ""
    plan: Plan | None = None
    results: list[Fetched] = []
    consumed: list[Used] = []
    waiting: list[ToolCall] = []
    artefact: str = ""
    usage: Usage = Usage()


@dataclass
class Progress:
    """All that a run's checkpoints say."""

    session: Session
    """The run's name and folders."""
    plan: Plan
    artefacts: dict[str, str] = field(default_factory=dict)
    """The path of each finished step's answer and each finished phase's summary, in order."""
    results: dict[tuple[str, str], Fetched] = field(default_factory=dict)
    """The newest for each tool and arguments."""
    consumed: dict[str, list[Used]] = field(default_factory=dict)
    waiting: list[ToolCall] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    count: int = 0

    @property
    def position(self) -> str | None:
        """The step or phase summary that is next, or under way. None at the end."""
        return next((name for name in self.plan.names if name not in self.artefacts), None)

    def save(self, checkpoint: Checkpoint) -> None:
        data = {"format": FORMAT, **checkpoint.model_dump(exclude_defaults=True)}
        text = json.dumps(_redacted(data, self.session), ensure_ascii=False, indent=1)
        try:
            self.session.files.write(_path(self.session, self.count + 1), text.encode(errors="replace"), expect=None)
        except Conflict:
            raise _in_use(self.session) from None
        self.take(checkpoint)

    def take(self, checkpoint: Checkpoint) -> None:
        self.count, self.waiting, self.usage = self.count + 1, checkpoint.waiting, self.usage + checkpoint.usage
        self.results |= {(result.call.name, result.call.arguments): result for result in checkpoint.results}
        if checkpoint.event == "began":
            self.consumed[checkpoint.step] = checkpoint.consumed
        elif checkpoint.event == "finished":
            self.artefacts[checkpoint.step] = checkpoint.artefact


def progress(workspace: Workspace, run: str) -> Progress:
    """Where a run stands. It may be under way elsewhere."""
    session = workspace.session(run)
    stored = {info.path for info in session.files.list(f"{session.folder}/.plan") if info.path.endswith(".json")}
    if not stored:
        raise NotFound(f"There is no run of a plan named {run!r}.")
    with ThreadPoolExecutor(16) as pool:
        checkpoints = list(pool.map(lambda n: _load(session.files, _path(session, n + 1)), range(len(stored))))
    if not checkpoints[0].plan:
        raise HistoryError(f"{_path(session, 1)} holds no plan.")
    found = Progress(session, checkpoints[0].plan)
    for checkpoint in checkpoints:
        found.take(checkpoint)
    return found


@contextmanager
def sole_runner(session: Session) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(session.hold())
        except Conflict:
            raise _in_use(session) from None
        yield


def _load(files: Files, path: str) -> Checkpoint:
    try:
        data = json.loads(files.read(path))
        if data["format"] > FORMAT:
            raise HistoryError(f"{path} has format {data['format']}, and this release reads {FORMAT}. Upgrade Holdall.")
        return Checkpoint.model_validate(data)
    except (NotFound, ValueError, KeyError, TypeError) as error:
        raise HistoryError(f"The checkpoint {path} is missing or damaged: {error}") from None


def _redacted(value: Any, session: Session, free: bool = False) -> Any:
    """Only the user's and the model's own words: names and paths must stay as they are."""
    if not session.redact:
        return value
    if isinstance(value, dict):
        words = ("goal", "task", "summary", "query", "arguments")
        return {key: _redacted(inner, session, free or key in words) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(inner, session, free) for inner in value]
    return session.redact(value) if free and isinstance(value, str) else value


def _path(session: Session, number: int) -> str:
    return f"{session.folder}/.plan/{number:04}.json"


def _in_use(session: Session) -> Conflict:
    return Conflict(f"Another runner is at work on {session.name!r}. Wait for it to stop, and then resume.")
