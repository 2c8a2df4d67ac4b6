"""Subagents: each has a conversation of its own, and gives its parent only the answer."""

import hashlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from holdall.concurrency import Cancelled, Scope, current
from holdall.errors import Conflict, HoldallError, InvalidInput, Pause, ToolError
from holdall.messages import ToolCall, Usage, user
from holdall.request import Model
from holdall.runtime.middleware import Approve, decision
from holdall.runtime.result import Paused, RunStopped
from holdall.runtime.run import Run, current_call, current_run
from holdall.tools import Tool, tool
from holdall.tools.function import Function

if TYPE_CHECKING:
    from holdall.runtime.agent import Agent

GENERAL = "general-purpose"
_ROLE = "Another agent gave you this task, and will see only your last message. Put your whole answer there."
_CANCEL_FILE, _CANCEL_POLL = ".cancelled", 1.0
_LETTING_GO = 5.0  # seconds that a cancelled attempt may still hold its conversation


@dataclass(frozen=True)
class Subagent:
    """It shares its parent's workspace, policy, middleware, limits and excluded tools."""

    name: str
    description: str
    """Tells the parent when to use it."""
    instructions: str = ""
    tools: Sequence[Tool | Function | str] | None = None
    """Functions, or names of the parent's. By default all of the parent's."""
    model: str | Model | None = None
    window: int | None = None


class _Report(NamedTuple):
    text: str = ""
    failure: str | None = None
    waiting: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()


def task_tool(parent: "Agent") -> Tool:
    general = Subagent(GENERAL, "has your tools", parent.instructions)
    kinds = {subagent.name: subagent for subagent in (general, *parent.subagents)}
    children = {name: _child(parent, subagent) for name, subagent in kinds.items()}

    def task(description: str, subagent_type: str = GENERAL) -> str:
        if subagent_type not in children:
            raise ToolError(f"There is no subagent {subagent_type!r}. There are: {', '.join(children)}.")
        return _delegate(current_run(), children[subagent_type], description)

    menu = "; ".join(f"{name}: {subagent.description}" for name, subagent in kinds.items())
    about = (
        "Give a task with much reading to a subagent with its own window; several run in parallel. It sees only "
        f"`description`, so say all it needs and what to return. subagent_type is one of: {menu}"
    )
    return tool(task, description=about)


def _child(parent: "Agent", subagent: Subagent) -> "Agent":
    own = {tool(function).name: function for function in parent.tools}
    chosen = parent.tools if subagent.tools is None else subagent.tools
    if missing := [name for name in chosen if isinstance(name, str) and name not in own]:
        raise InvalidInput(f"The subagent {subagent.name} names tools that its parent lacks: {', '.join(missing)}.")
    return replace(
        parent,
        model=subagent.model or parent.model,
        window=subagent.window or (None if subagent.model else parent.window),
        tools=[own[function] if isinstance(function, str) else function for function in chosen],
        instructions=f"{subagent.instructions}\n\n{_ROLE}".strip(),
        subagents=(),
        max_depth=parent.max_depth - 1,
        executor=None,
        output_type=None,
        on_event=None,
    )


def _delegate(run: Run, child: "Agent", description: str) -> str:
    root, call, view = run, current_call.get(), run.context.view
    while root.parent:
        root = root.parent
    with root.lock:
        if root.subagents >= root.agent.max_subagents:
            raise ToolError(f"This run has started all its {root.agent.max_subagents} subagents. Do the rest yourself.")
        root.subagents += 1
    # Named by the call's place in the history, so that a resumed parent finds the same conversation, and by the
    # reply itself, so that a parent that was deleted and begun anew does not.
    reply = view.items[view.last_reply].record
    assert reply.message
    place = [other.id for other in reply.message.calls].index(call.id) + 1
    mark = hashlib.sha256(ascii((reply.at, call.id, call.arguments)).encode()).hexdigest()[:6]
    session = child.workspace.session(f"{run.session.name}~{reply.number}.{place}-{mark}")
    approve = decision.get()
    if executor := run.agent.executor:
        marker, scope = f"{session.folder}/{_CANCEL_FILE}", current.get() or Scope()
        session.files.delete(marker)
        child = replace(child, max_tokens=run.tokens_left())
        future = executor.submit(_on_worker, child, session.name, description, approve, run.session.folder)
        try:
            report = scope.result(future)
        except (Cancelled, KeyboardInterrupt):
            session.files.write(marker, b"")  # an executor cannot stop what is already running
            raise
        run.spend(report.usage)
    else:
        report = _work(child, session.name, description, approve, run)
    if report.waiting:
        pause = Pause()
        pause.calls = report.waiting
        raise pause
    if report.failure:
        raise ToolError(f"The subagent failed: {report.failure}\nIts history is in {session.folder}/")
    return f"{report.text}\n\n(The subagent's history is in {session.folder}/)"


def _work(child: "Agent", session: str, description: str, approve: Approve, parent: Run | None) -> _Report:
    """Start the task, or go on from its history. Nothing else is kept between attempts."""
    run = Run(child, session, [], approve=approve, parent=parent)
    try:
        deadline = time.monotonic() + _LETTING_GO
        while True:
            run.messages = [] if run.session.exists() else [user(description)]
            try:
                return _Report(run.start().text, usage=run.usage)
            except Conflict:
                if run.steps or time.monotonic() > deadline:
                    raise
                (current.get() or Scope()).wait([], 0.1)
    except Paused as paused:
        return _Report(waiting=tuple(paused.calls), usage=paused.result.usage)
    except Exception as error:
        so_far = f"\nIts last words: {error.result.text}" if isinstance(error, RunStopped) and error.result.text else ""
        why = str(error) if isinstance(error, HoldallError) else f"{type(error).__name__}: {error}"
        return _Report(failure=why + so_far, usage=run.usage)


def _on_worker(child: "Agent", session: str, description: str, approve: Approve, parent_folder: str) -> _Report:
    files, scope = child.workspace.storage, Scope()
    if not files.list(parent_folder):
        return _Report(failure=f"This worker does not see {child.workspace.root.url}. Use storage that all share.")
    marker = f"{child.workspace.session(session).folder}/{_CANCEL_FILE}"
    future = scope.start(partial(_work, child, session, description, approve, None))
    with suppress(Cancelled):
        while not future.done():
            scope.wait([future], _CANCEL_POLL)
            if not future.done() and files.stat(marker):
                scope.cancel()
        return future.result()
    return _Report(failure="It was cancelled.")


def check_shared(agent: "Agent") -> None:
    if agent.executor and not isinstance(agent.executor, ThreadPoolExecutor) and not agent.workspace.shareable:
        raise InvalidInput(
            f"Workers in other processes cannot open {agent.workspace.root.url}. Use a folder or bucket that all share."
        )
