"""From a stored conversation to its timeline, with those of its subagents."""

from collections import defaultdict

from holdall.context.items import values_of
from holdall.context.past import past_calls
from holdall.errors import NotFound
from holdall.inspection.timeline import Timeline
from holdall.inspection.tracer import Tracer
from holdall.storage.paths import HISTORY
from holdall.upkeep.conversations import conversations
from holdall.workspace import Workspace


def trace(workspace: Workspace, name: str, *, until: int | None = None) -> Timeline:
    """A conversation with its subagents', or with `until` only its own steps up to that one."""
    children: dict[str, list[str]] = defaultdict(list)
    if until is None:
        for conversation in conversations(workspace):
            if conversation.parent:
                children[conversation.parent].append(conversation.name)
    # A plan's run may have no messages of its own, only its steps' conversations.
    if name not in children and not workspace.session(name).exists():
        raise NotFound(f"There is no conversation named {name!r}. `holdall sessions list` shows those there are.")
    return _trace_family(workspace, name, children, until)


def _trace_family(workspace: Workspace, name: str, children: dict[str, list[str]], until: int | None) -> Timeline:
    # Edited histories may name each other as parents. Removing the entry keeps that from recursing for ever.
    own_children = children.pop(name, [])
    session = workspace.session(name)
    tracer = Tracer(session)
    steps_by_argument: dict[str, int] = {}
    for call in past_calls(session):
        tracer.take(call)
        if own_children and call.reply.message:
            for tool_call in call.reply.message.calls:
                for value in values_of(tool_call):
                    steps_by_argument.setdefault(value.strip(), call.step)
        if call.step == until:
            break

    timeline = tracer.timeline
    results = [piece for piece in timeline.pieces if piece.about and HISTORY in piece.original]
    for child_name in own_children:
        child = _trace_family(workspace, child_name, children, until)
        # Holdall's own subagents name their history in their result. Any other is known by its task.
        folder = f"{workspace.session(child_name).folder}/"
        reports = [piece for piece in results if folder in piece.original]
        if reports:
            child.started_at = reports[0].forms[0].step - 1
        else:
            child.started_at = steps_by_argument.get(child.first_request.strip())
        timeline.subagents.append(child)
    timeline.subagents.sort(key=lambda child: (child.started_at or 0, child.name))
    return timeline
