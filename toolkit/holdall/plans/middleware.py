"""What a plan adds to the agent for one step."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from holdall import documents
from holdall.errors import InvalidInput
from holdall.messages import Media, Message, Part, Text, ToolCall
from holdall.plans.resolver import Resolver
from holdall.runtime import Middleware, Result, Run, current_run
from holdall.runtime.middleware import Approve


@dataclass
class StepInputs(Middleware):
    """Gets the step's inputs inside its run, so that the user's middleware sees those tool calls and messages."""

    resolver: Resolver
    approve: Approve
    real_calls: dict[str, ToolCall] = field(default_factory=dict)
    """The step's calls by id, as they were made. The history has them only as `redact` left them."""

    def around_run(self, run: Run, proceed: Callable[[Run], Result]) -> Result:
        if self._is_the_step(run) and not run.context.view.items:
            run.approve = self.approve  # What was paused may be the fetch of an input.
            run.messages = self.resolver.messages(run)
        return proceed(run)

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message]) -> Message:
        if self._is_the_step(current_run()):
            self.real_calls[call.id] = call
        return proceed(call)

    def _is_the_step(self, run: Run) -> bool:
        """False for its subagents, which run inside the same middleware."""
        return run.session.name == self.resolver.session.name

    def __reduce__(self) -> tuple[type[Middleware], tuple[()]]:
        return Middleware, ()  # A subagent on a worker has no use for it.


class PdfsAsText(Middleware):
    """Replaces each PDF in a tool's result by its text."""

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message]) -> Message:
        result = proceed(call)
        if not result.media:
            return result
        return replace(result, parts=tuple(map(_pdf_as_text, result.parts)))


def _pdf_as_text(part: Part) -> Part:
    if not isinstance(part, Media):
        return part
    if part.mime != "application/pdf" and not part.data.startswith(b"%PDF-"):
        return part
    if not part.data:
        return Text(f"[The PDF at {part.url} is left out: this step gets a PDF only as text.]")
    try:
        return Text(documents.pdf_text(part.data))
    except InvalidInput as error:
        return Text(f"[{error}]")
