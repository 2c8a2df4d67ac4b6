"""Spans for runs, model calls, tools and context decisions, by OpenTelemetry's conventions for generative AI."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from holdall import events
from holdall.errors import Pause, needs_extra
from holdall.messages import Json, Message, ToolCall, Usage, sendable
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
    _running: dict[tuple[str, str], SpanContext] = field(default_factory=dict, repr=False)
    """The span of each run under way, for its subagents on an executor to find."""

    def __reduce__(self) -> tuple[Callable[[], "Tracing"], tuple[()]]:
        """A worker in another process uses its own global provider, and joins the same trace."""
        return partial(type(self), None, self.content, self.name, self._running.copy()), ()

    def around_run(self, run: Run, proceed: Callable[[Run], Result]) -> Result:
        key = _conversation_key(run, run.session.name)
        parent = None
        if not run.parent and self._running:  # This may be a subagent on an executor, which inherits no context.
            parent = self._running.get(_conversation_key(run, run.session.parent or ""))
        attributes = {"gen_ai.agent.name": self.name, **_model_attributes(run.agent.model.name)}
        with self._span("invoke_agent", self.name, attributes, parent) as span:
            self._running[key] = span.get_span_context()
            try:
                return proceed(run)
            finally:
                self._running.pop(key, None)
                span.set_attribute("holdall.steps", run.steps)

    def around_model(self, request: Request, proceed: Callable[[Request], Message]) -> Message:
        is_summary = not (request.tools and request.use_tools)
        about_model = _model_attributes(_model_name(is_summary))
        attributes = {**about_model, "holdall.summary": is_summary, "holdall.request.estimated_tokens": request.tokens}
        with self._span("chat", about_model["gen_ai.request.model"], attributes) as span:
            if self._shows_content(span):
                _set_content(span, "gen_ai.system_instructions", [_text_part(text) for text in request.system])
                _set_content(span, "gen_ai.input.messages", [_message(message) for message in request.messages])
            reply = proceed(request)

            reason = _finish_reason(reply)
            span.set_attribute("gen_ai.response.finish_reasons", [reason])
            if self._shows_content(span):
                _set_content(span, "gen_ai.output.messages", [{**_message(reply), "finish_reason": reason}])
            if reply.usage:
                _set_usage(span, reply.usage)
            return reply

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message]) -> object:
        # A name that the model made up is content, which a span must not hold by default.
        name = call.name if call.name in current_run().tools else "unknown"
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
        with self._span("execute_tool", name, attributes) as span:
            if self._shows_content(span):
                _set_content(span, "gen_ai.tool.call.arguments", call.arguments)
            result: object = proceed(call)  # Middleware further in may return a plain value.

            if self._shows_content(span):
                _set_content(span, "gen_ai.tool.call.result", result.text if isinstance(result, Message) else result)
            if isinstance(result, Message) and result.is_error:
                span.set_attribute("error.type", "tool_error")
                span.set_status(StatusCode.ERROR)
            return result

    def on_event(self, event: events.Event) -> None:
        decision = _DECISIONS.get(type(event))
        if decision:
            attributes = {f"holdall.{key}": value for key, value in asdict(event).items() if value is not None}
            attributes["gen_ai.conversation.id"] = current_run().session.name
            self._tracer.start_span(f"context {decision}", attributes=attributes).end()

    @property
    def _tracer(self) -> trace.Tracer:
        return trace.get_tracer("holdall", tracer_provider=self.provider)

    @contextmanager
    def _span(self, operation: str, target: str, attributes: Json, parent: SpanContext | None = None) -> Iterator[Span]:
        context = None
        if parent:
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent))
        common = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": current_run().session.name}
        with self._tracer.start_as_current_span(
            f"{operation} {target}",
            context=context,
            kind=SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            attributes={**common, **attributes},
            record_exception=False,  # Errors quote prompts and results.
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

    def _shows_content(self, span: Span) -> bool:
        return self.content and span.is_recording()


def _conversation_key(run: Run, session: str) -> tuple[str, str]:
    """Two users may each have a conversation of one name."""
    return run.workspace.root.url, session


def _model_name(is_summary: bool) -> str:
    agent = current_run().agent
    summariser = agent.policy.summariser
    if not (is_summary and summariser):
        return agent.model.name
    return summariser if isinstance(summariser, str) else summariser.name


def _model_attributes(name: str) -> dict[str, str]:
    provider, _, model = name.partition(":")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": model or name}


def _finish_reason(reply: Message) -> str:
    if reply.truncated:
        return "length"
    if reply.calls:
        return "tool_call"
    return "stop"


def _set_usage(span: Span, usage: Usage) -> None:
    span.set_attribute("gen_ai.usage.input_tokens", usage.input)
    span.set_attribute("gen_ai.usage.output_tokens", usage.output)
    span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached)
    span.set_attribute("gen_ai.usage.cache_creation.input_tokens", usage.cache_written)
    if usage.cost is not None:
        span.set_attribute("holdall.cost_usd", usage.cost)


def _set_content(span: Span, key: str, content: object) -> None:
    value = _redacted(content)
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False)
    span.set_attribute(key, value)


def _text_part(text: str) -> Json:
    return {"type": "text", "content": text}


def _message(message: Message) -> Json:
    parts: list[Json] = []
    if message.role == "tool":
        parts.append({"type": "tool_call_response", "id": message.call_id or "", "response": message.text})
    elif message.text:
        parts.append(_text_part(message.text))
    for call in message.calls:
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
    for media in message.media:
        parts.append(_text_part(f"[{media.mime}]"))
    return {"role": message.role, "parts": parts}


def _redacted(value: object) -> Any:
    """What the workspace keeps out of its files stays out of spans too."""
    if isinstance(value, Mapping):
        return {str(key): _redacted(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_redacted(inner) for inner in value]
    redact = current_run().workspace.redact or str
    return sendable(redact(str(value)))
