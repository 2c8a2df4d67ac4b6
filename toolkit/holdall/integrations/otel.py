"""Spans for runs, model calls, tools and context decisions, by OpenTelemetry's conventions for generative AI."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from holdall import events
from holdall.errors import Pause, needs_extra
from holdall.messages import Json, Message, ToolCall, sendable
from holdall.request import Request
from holdall.runtime import Middleware, Paused, Result, Run, current_run

with needs_extra("otel"):
    from opentelemetry import trace
    from opentelemetry.trace import Span, SpanContext, SpanKind, StatusCode

_PROVIDERS = {"openai-chat": "openai", "gemini": "gcp.gemini"}
_DECISIONS = {
    events.Offloaded: "offload",
    events.Cleared: "clear",
    events.HandedOff: "handoff",
    events.Recalled: "recall",
}


@dataclass(eq=False)
class Tracing(Middleware):
    """Spans go to `provider`, or else to the global one, which drops them until you set it up.

    With `content`, they also hold prompts, replies, arguments, results and the text of errors.
    """

    provider: trace.TracerProvider | None = None
    content: bool = False
    name: str = "holdall"
    """The agent's name in spans."""
    _running: dict[str, SpanContext] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[Callable[[], "Tracing"], tuple[()]]:
        """A worker in another process uses its own global provider, and joins the same trace."""
        return partial(type(self), None, self.content, self.name, self._running.copy()), ()

    def around_run(self, run: Run, proceed: Callable[[Run], Result]) -> Result:
        session, provider = run.session.name, _model(run.agent.model.name)
        # An executor's workers inherit no context, so their parent is found by the conversation's name.
        parent = None if run.parent else self._running.get(run.session.parent or "")
        with self._span("invoke_agent", self.name, {"gen_ai.agent.name": self.name, **provider}, parent) as span:
            self._running[session] = span.get_span_context()
            try:
                return proceed(run)
            finally:
                self._running.pop(session, None)
                span.set_attribute("holdall.steps", run.steps)

    def around_model(self, request: Request, proceed: Callable[[Request], Message]) -> Message:
        agent, summary = current_run().agent, not (request.tools and request.use_tools)
        model = (summary and agent.policy.summariser) or agent.model
        about = _model(model if isinstance(model, str) else model.name)
        sizes = {"holdall.summary": summary, "holdall.request.estimated_tokens": request.tokens}
        with self._span("chat", about["gen_ai.request.model"], {**about, **sizes}) as span:
            self._show(span, "gen_ai.system_instructions", lambda: [*map(_text, request.system)])
            self._show(span, "gen_ai.input.messages", lambda: [*map(_message, request.messages)])
            reply = proceed(request)
            reason = "length" if reply.truncated else "tool_call" if reply.calls else "stop"
            span.set_attribute("gen_ai.response.finish_reasons", [reason])
            self._show(span, "gen_ai.output.messages", lambda: [{**_message(reply), "finish_reason": reason}])
            if usage := reply.usage:
                span.set_attribute("gen_ai.usage.input_tokens", usage.input)
                span.set_attribute("gen_ai.usage.output_tokens", usage.output)
                span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached)
                span.set_attribute("gen_ai.usage.cache_creation.input_tokens", usage.cache_written)
                if usage.cost is not None:
                    span.set_attribute("holdall.cost_usd", usage.cost)
            return reply

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message]) -> object:
        # A name that the model made up is its own text.
        name = call.name if any(tool.name == call.name for tool in current_run().context.tools) else "unknown"
        about = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
        with self._span("execute_tool", name, about) as span:
            self._show(span, "gen_ai.tool.call.arguments", lambda: call.arguments)
            result: object = proceed(call)  # middleware further in may return a plain value
            self._show(span, "gen_ai.tool.call.result", lambda: result.text if isinstance(result, Message) else result)
            if isinstance(result, Message) and result.is_error:
                span.set_attribute("error.type", "tool_error")
                span.set_status(StatusCode.ERROR)
            return result

    def on_event(self, event: events.Event) -> None:
        if decision := _DECISIONS.get(type(event)):
            facts = {f"holdall.{key}": value for key, value in asdict(event).items() if value is not None}
            facts["gen_ai.conversation.id"] = current_run().session.name
            self._tracer.start_span(f"context {decision}", attributes=facts).end()

    @property
    def _tracer(self) -> trace.Tracer:
        return trace.get_tracer("holdall", tracer_provider=self.provider)

    @contextmanager
    def _span(self, operation: str, target: str, about: Json, parent: SpanContext | None = None) -> Iterator[Span]:
        with self._tracer.start_as_current_span(
            f"{operation} {target}",
            trace.set_span_in_context(trace.NonRecordingSpan(parent)) if parent else None,
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            {"gen_ai.operation.name": operation, "gen_ai.conversation.id": current_run().session.name, **about},
            record_exception=False,  # errors quote prompts and results
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except (Pause, Paused):
                span.set_attribute("holdall.paused", True)
                raise
            except BaseException as error:
                span.set_attribute("error.type", type(error).__qualname__)
                span.set_status(StatusCode.ERROR, _redacted(str(error)) if self.content else None)
                raise

    def _show(self, span: Span, key: str, content: Callable[[], object]) -> None:
        if self.content and span.is_recording():
            value = _redacted(content())
            span.set_attribute(key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _model(name: str) -> dict[str, str]:
    provider, _, model = name.partition(":")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": model or name}


def _text(text: str) -> Json:
    return {"type": "text", "content": text}


def _message(message: Message) -> Json:
    parts: list[Json] = [_text(message.text)] if message.text else []
    if message.role == "tool":
        parts = [{"type": "tool_call_response", "id": message.call_id or "", "response": message.text}]
    parts += [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls]
    return {"role": message.role, "parts": parts + [_text(f"[{media.mime}]") for media in message.media]}


def _redacted(value: object) -> Any:
    """What the workspace keeps out of its files stays out of spans too."""
    if isinstance(value, Mapping):
        return {str(key): _redacted(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_redacted, value)]
    return sendable((current_run().agent.workspace.redact or str)(str(value)))
