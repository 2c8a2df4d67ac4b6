"""A run's record: numbered files, each written once, so that two runners can never both write the next one."""

import json
from collections.abc import Callable, Iterator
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
_PARALLEL_READS = 16
_WORDS = ("goal", "task", "summary", "query", "arguments")
"""The keys that hold the user's and the model's own words. Names and paths must be stored as they are."""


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
    """A tool's result, kept for later steps."""

    call: ToolCall
    path: str
    step: str
    time: float
    masked: bool = False
    """Whether `redact` changed the stored arguments. The call cannot be made again from those."""


class Checkpoint(BaseModel):
    """What is new since the one before. Unknown keys are passed over, so a later release may add some."""

    format: int = FORMAT
    event: Literal["started", "fetched", "began", "stopped", "finished"]
    step: str = ""
    plan: Plan | None = None
    masked: list[str] = []
    """The steps for which `redact` changed a tool's arguments in the stored plan."""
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
    masked: list[str] = field(default_factory=list)
    """The steps that cannot begin from the stored plan, because it has their arguments masked."""

    @property
    def position(self) -> str | None:
        """The step or phase summary that is next, or under way. None at the end."""
        for name in self.plan.names:
            if name not in self.artefacts:
                return name
        return None

    def step_session(self, step: str) -> Session:
        return self.session.child(f"{self.session.name}~{step}")

    def redact(self, text: str) -> str:
        return self.session.redact(text) if self.session.redact else text

    def redacted(self, data: Any) -> Any:
        """Part of a checkpoint, as it is stored."""
        return _redacted(data, self.session.redact) if self.session.redact else data

    def save(self, checkpoint: Checkpoint) -> None:
        data = self.redacted({"format": FORMAT, **checkpoint.model_dump(exclude_defaults=True)})
        for result, stored in zip(checkpoint.results, data.get("results", ()), strict=True):
            if stored["call"]["arguments"] != result.call.arguments:
                stored["masked"] = True
        text = json.dumps(data, ensure_ascii=False, indent=1)
        try:
            self.session.files.write(_path(self.session, self.count + 1), text.encode(errors="replace"), expect=None)
        except Conflict:
            raise _in_use(self.session) from None
        self.take(checkpoint)

    def take(self, checkpoint: Checkpoint) -> None:
        self.count += 1
        self.waiting = checkpoint.waiting
        self.usage += checkpoint.usage
        for result in checkpoint.results:
            self.results[result.call.name, result.call.arguments] = result
        if checkpoint.event == "started":
            self.masked = checkpoint.masked
        elif checkpoint.event == "began":
            self.consumed[checkpoint.step] = checkpoint.consumed
        elif checkpoint.event == "finished":
            self.artefacts[checkpoint.step] = checkpoint.artefact


def progress(workspace: Workspace, run: str) -> Progress:
    """Where a run stands. It may be under way elsewhere."""
    session = workspace.session(run)
    paths = [_path(session, number + 1) for number in range(count_checkpoints(session))]
    if not paths:
        raise no_such_run(run)
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        checkpoints = list(pool.map(lambda path: _load(session.files, path), paths))
    if not checkpoints[0].plan:
        raise HistoryError(f"{paths[0]} holds no plan.")
    found = Progress(session, checkpoints[0].plan)
    for checkpoint in checkpoints:
        found.take(checkpoint)
    return found


def count_checkpoints(session: Session) -> int:
    return sum(info.path.endswith(".json") for info in session.files.list(f"{session.folder}/.plan"))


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


def _redacted(value: Any, redact: Callable[[str], str], is_words: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(inner, redact, is_words or key in _WORDS) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(inner, redact, is_words) for inner in value]
    if is_words and isinstance(value, str):
        return redact(value)
    return value


def _path(session: Session, number: int) -> str:
    return f"{session.folder}/.plan/{number:04}.json"


def no_such_run(run: str) -> NotFound:
    return NotFound(f"There is no run of a plan named {run!r}.")


def _in_use(session: Session) -> Conflict:
    return Conflict(f"Another runner is at work on {session.name!r}. Wait for it to stop, and then resume.")
