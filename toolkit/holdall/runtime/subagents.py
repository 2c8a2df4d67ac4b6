"""Subagents: each has a conversation of its own, and gives its parent only the answer."""

import hashlib
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from holdall.concurrency import Cancelled, Scope, current, sleep
from holdall.errors import Conflict, HoldallError, InvalidInput, Pause, ToolError
from holdall.history import Session
from holdall.messages import ToolCall, Usage, user
from holdall.runtime.contexts import AgentContexts
from holdall.runtime.loop import AgentLoop, instructions_for
from holdall.runtime.output import Output
from holdall.runtime.result import Paused, RunStopped
from holdall.runtime.run import Approve, Run, current_call, current_run, decision
from holdall.runtime.settings import Instructions, Settings, Subagent
from holdall.tools import Tool, tool
from holdall.tools.function import named_tools

GENERAL = "general-purpose"
_ROLE = "Another agent gave you this task, and will see only your last message. Put your whole answer there."
_ABOUT = "Give a task with much reading to a subagent with its own window. It sees only `description`."
_RETRY_SECONDS = 0.1
_WORKER_START_SECONDS = 2.0
_LETTING_GO_SECONDS = 5.0
"""How long an earlier attempt on another worker may still hold the conversation."""


@dataclass(frozen=True, slots=True)
class _Task:
    """All that a worker needs."""

    settings: Settings
    session: str
    parent_session: str
    description: str
    approve: Approve
    deps: Any


@dataclass(frozen=True, slots=True)
class _Report:
    text: str = ""
    failure: str | None = None
    waiting: tuple[ToolCall, ...] = ()
    usage: Usage = field(default_factory=Usage)


def tools_for(settings: Settings) -> list[Tool]:
    """The caller's tools, with `task` and `final_result` where the settings ask for them."""
    tools = named_tools(settings.tools)
    if settings.max_depth > 0 and "task" not in {*settings.exclude_tools, *tools}:
        tools = {"task": _task_tool(settings)} | tools
    if settings.output_type is None:
        return list(tools.values())
    return [*tools.values(), Output(settings.output_type).tool]


def _task_tool(settings: Settings) -> Tool:
    contexts = AgentContexts(tools_for)
    for subagent in settings.subagents:
        _child_tools(settings, subagent)  # A wrong name is the caller's mistake, so it must not wait for a call.

    def task(description: str, subagent_type: str = GENERAL) -> str:
        run = current_run()
        assert isinstance(run.agent, Settings)
        kinds = _kinds(run.agent)
        if subagent_type not in kinds:
            raise ToolError(f"There is no subagent {subagent_type!r}. There are: {', '.join(kinds)}.")
        return _delegate(run, run.agent, kinds[subagent_type], description, contexts)

    if not settings.subagents:  # With one kind there is nothing to choose, and no words are spent on it.
        return tool(_without_choice(tool(task)), description=_ABOUT, always=True, delegates=True)
    menu = "; ".join(f"{kind.name}: {kind.description}" for kind in _kinds(settings).values())
    return tool(task, description=f"{_ABOUT} subagent_type is one of: {menu}", always=True, delegates=True)


def _without_choice(task: Tool) -> Tool:
    parameters = {**task.spec.parameters, "properties": {"description": {"type": "string"}}}
    return replace(task, spec=replace(task.spec, parameters=parameters))


def _kinds(settings: Settings) -> dict[str, Subagent]:
    general = Subagent(GENERAL, "has your tools", settings.instructions)
    return {subagent.name: subagent for subagent in (general, *settings.subagents)}


def _child_tools(parent: Settings, subagent: Subagent) -> list[Tool | Callable[..., Any]]:
    if subagent.tools is None:
        return list(parent.tools)
    own = {tool(function).name: function for function in parent.tools}
    missing = [name for name in subagent.tools if isinstance(name, str) and name not in own]
    if missing:
        raise InvalidInput(f"The subagent {subagent.name} names tools that its parent lacks: {', '.join(missing)}.")
    return [own[function] if isinstance(function, str) else function for function in subagent.tools]


def _child_settings(parent: Settings, subagent: Subagent, run: Run) -> Settings:
    return parent.frozen(
        model=subagent.model or parent.model,
        window=subagent.window or (None if subagent.model else parent.window),
        tools=_child_tools(parent, subagent),
        instructions=_with_role(run, subagent.instructions),
        subagents=(),
        max_depth=parent.max_depth - 1,
        max_tokens=run.tokens_left(),
        executor=None,
        output_type=None,
        on_event=None,
    )


def _with_role(run: Run, instructions: Instructions) -> str:
    return f"{instructions_for(run, instructions)}\n\n{_ROLE}".strip()


def _delegate(run: Run, settings: Settings, subagent: Subagent, description: str, contexts: AgentContexts) -> str:
    if run.count_subagent() > settings.max_subagents:
        raise ToolError(f"This run has started all its {settings.max_subagents} subagents. Do the rest yourself.")
    session = run.session.child(_session_name(run, current_call.get()))
    child = _child_settings(settings, subagent, run)
    task = _Task(child, session.name, run.session.name, description, decision.get(), run.deps)
    if settings.executor:
        report = _submit(settings.executor, task, session)
        run.spend(report.usage)
    else:
        report = _work(task, contexts, parent=run)

    if report.waiting:
        pause = Pause()
        pause.calls = report.waiting
        raise pause
    if report.failure:
        raise ToolError(f"The subagent failed: {report.failure}\nIts history is in {session.folder}/")
    return f"{report.text}\n\n(The subagent's history is in {session.folder}/)"


def _session_name(run: Run, call: ToolCall) -> str:
    """The call's place in the history lets a resumed parent find the same conversation again.

    The hash of the reply keeps a parent that was deleted and begun anew from finding an old one.
    """
    view = run.context.view
    reply = view.items[view.last_reply].record
    assert reply.message
    place = [other.id for other in reply.message.calls].index(call.id)
    stored = reply.message.calls[place]
    mark = hashlib.sha256(ascii((reply.at, stored.id, stored.arguments)).encode()).hexdigest()[:6]
    return f"{run.session.name}~{reply.number}.{place + 1}-{mark}"


def _work(task: _Task, contexts: AgentContexts, parent: Run | None) -> _Report:
    """Start the task, or go on from its history."""
    settings = task.settings
    deadline = time.monotonic() + _LETTING_GO_SECONDS
    while True:
        context = contexts.open(settings, settings.workspace.session(task.session, parent=task.parent_session))
        messages = [] if context.session.exists() else [user(task.description)]
        run = Run(
            agent=settings,
            context=context,
            messages=messages,
            deps=task.deps,
            parent=parent,
            approve=task.approve,
        )
        try:
            return _Report(AgentLoop(settings, run).start().text, usage=run.usage)
        except Paused as paused:
            return _Report(waiting=tuple(paused.calls), usage=run.usage)
        except Exception as error:
            if not isinstance(error, Conflict) or run.steps or time.monotonic() > deadline:
                return _Report(failure=_describe(error), usage=run.usage)
        sleep(_RETRY_SECONDS)


def _describe(error: Exception) -> str:
    if isinstance(error, RunStopped) and error.result.text:
        return f"{error}\nIts last words: {error.result.text}"
    if isinstance(error, HoldallError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _submit(executor: Executor, task: _Task, session: Session) -> _Report:
    future = executor.submit(_on_worker, task)
    try:
        return (current.get() or Scope()).result(future)
    except (Cancelled, KeyboardInterrupt):
        # An executor cannot stop what is already running. The worker may not even hold the conversation yet.
        if not session.ask_to_stop():
            Scope().start(partial(_stop_once_started, session))
        raise


def _stop_once_started(session: Session) -> None:
    deadline = time.monotonic() + _WORKER_START_SECONDS
    while not session.ask_to_stop() and time.monotonic() < deadline:
        time.sleep(_RETRY_SECONDS)


def _on_worker(task: _Task) -> _Report:
    workspace = task.settings.workspace
    if not workspace.storage.list(workspace.session(task.parent_session).folder):
        return _Report(failure=f"This worker does not see {workspace.root.url}. Use storage that all share.")
    # In a scope, a tool that cannot be interrupted does not keep the worker from stopping.
    return Scope().start(partial(_work, task, AgentContexts(tools_for), None)).result()
