"""What an agent is made of. Each run takes a copy, so a change holds from the next run on."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import partial
from typing import Any, Self

from holdall.context import Policy
from holdall.errors import InvalidInput
from holdall.events import Event
from holdall.models import resolve
from holdall.request import Model
from holdall.runtime.middleware import Middleware
from holdall.runtime.run import Run
from holdall.storage import Location
from holdall.tools import Tool
from holdall.tools.function import Function
from holdall.workspace import Workspace, as_workspace

Instructions = str | Callable[[Run], Any]
"""Text, or a plain or async function that gives it for each run."""


@dataclass(frozen=True)
class Subagent:
    """A kind of helper for the `task` tool. It shares its parent's workspace, policy, middleware and limits."""

    name: str
    description: str
    """Tells the parent when to use it."""
    instructions: Instructions = ""
    tools: Sequence[Tool | Function | str] | None = None
    """Functions, or names of the parent's. By default all of the parent's."""
    model: str | Model | None = None
    window: int | None = None


class _ModelField:
    """Takes a model or its name, and gives a model."""

    def __get__(self, settings: "Settings | None", _: object) -> Model:
        if settings is None:
            raise AttributeError  # This tells `dataclass` that the field has no default.
        model: Model = vars(settings)["_model"]
        return model

    def __set__(self, settings: "Settings", model: str | Model) -> None:
        vars(settings)["_model"] = resolve(model)


class _WorkspaceField:
    """Takes a workspace or its location, and gives a workspace."""

    def __get__(self, settings: "Settings | None", _: object) -> Workspace:
        if settings is None:
            return None  # type: ignore[return-value]  # This is the field's default.
        workspace: Workspace = vars(settings)["_workspace"]
        return workspace

    def __set__(self, settings: "Settings", place: "Workspace | Location | None") -> None:
        vars(settings)["_workspace"] = as_workspace(place)


@dataclass(eq=False)
class Settings:
    model: _ModelField = _ModelField()
    """A name such as `openai:gpt-5`, or a model object."""
    workspace: _WorkspaceField = _WorkspaceField()
    """A `Workspace`, or its folder or URL."""
    _: KW_ONLY
    tools: Sequence[Tool | Function] = ()
    """Plain or async functions, or `Tool`s. One with a built-in's name replaces it."""
    instructions: Instructions = ""
    """The start of the system prompt, or a function of the run that gives it."""
    window: int | None = None
    """Overrides the model's known window."""
    policy: Policy = field(default_factory=Policy)
    """What stays in view, and when the rest leaves."""
    middleware: Sequence[Middleware] = ()
    """The first is outermost."""
    exclude_tools: Collection[str] = ()
    """Names of built-in tools to leave out."""
    output_type: Any = None
    """A type that pydantic can validate. The answer is then `Result.output`."""
    on_event: Callable[[Event], object] | None = None
    """Told of each event, except pieces of streamed text and the `Result`."""
    subagents: Sequence[Subagent] = ()
    """Kinds of helper for the `task` tool, beside the general-purpose one."""
    executor: Executor | None = None
    """Runs the subagents. By default they run in threads."""
    max_steps: int | None = None
    """Replies of the model in one run."""
    max_tokens: int | None = None
    """Input and output of one run, with its subagents."""
    max_repeats: int | None = 10
    """The same call with the same result this often in a row stops the run."""
    max_retries: int = 6
    """After throttling or an outage."""
    max_parallel: int = 16
    """Calls of one reply that run at once, subagents included."""
    max_subagents: int = 200
    """Started in one run."""
    max_depth: int = 1
    """Levels of subagents. 0 leaves out the `task` tool."""

    def __post_init__(self) -> None:
        if self.max_parallel < 1:
            raise InvalidInput(f"max_parallel is at least 1, not {self.max_parallel}.")
        has_workers = self.executor and not isinstance(self.executor, ThreadPoolExecutor)
        if has_workers and not self.workspace.shareable:
            raise InvalidInput(
                f"Workers in other processes cannot open {self.workspace.root.url}. "
                "Use a folder or bucket that all share."
            )

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        return partial(type(self), **self.values()), ()

    def values(self) -> dict[str, Any]:
        """The settings as they are now. Lists become tuples, so that a later change to one does not reach them."""
        values = {setting.name: getattr(self, setting.name) for setting in fields(Settings)}
        for name in ("tools", "middleware", "exclude_tools", "subagents"):
            given = values[name]
            values[name] = (given,) if isinstance(given, str) else tuple(given)
        return values

    def frozen(self, **changes: Any) -> "Settings":
        """A copy for one run."""
        return Settings(**self.values() | changes)
