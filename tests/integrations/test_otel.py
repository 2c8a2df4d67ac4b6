import asyncio
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from holdall import Agent, Approval, Paused, Workspace
from holdall.errors import InvalidRequest
from holdall.integrations.otel import Tracing
from holdall.testing import ScriptedModel, call
from tests.support.journey import Journey, fetch_report


@pytest.fixture
def traces():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.spans = exporter.get_finished_spans
    return provider


def paths(traces):
    """Each span's name, after those of its ancestors."""
    by_id = {span.context.span_id: span for span in traces.spans()}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return [*map(path, by_id.values())]


def test_a_long_run_is_traced_by_the_conventions_and_without_content(tmp_path, traces, monkeypatch):
    with Journey(tmp_path) as journey:
        for name, value in journey.env.items():
            monkeypatch.setenv(name, value)
        agent = Agent(
            "openai-chat:m", tmp_path, tools=[fetch_report], window=journey.window, middleware=[Tracing(traces)]
        )
        result = agent.run(journey.prompt)
    journey.check(result.text)
    inner = ["chat m", "execute_tool fetch_report", "execute_tool read_file"]
    inner += ["context offload", "context clear", "context handoff"]
    assert set(paths(traces)) == {"invoke_agent holdall", *(f"invoke_agent holdall > {name}" for name in inner)}
    chats = [span.attributes for span in traces.spans() if span.kind is SpanKind.CLIENT]
    assert [chat["gen_ai.usage.input_tokens"] for chat in chats] == [seen.tokens for seen in journey.requests]
    assert [chat["holdall.summary"] for chat in chats] == [seen.is_summary for seen in journey.requests]
    assert chats[0]["gen_ai.provider.name"] == "openai"
    keys = {key for span in traces.spans() for key in span.attributes if not key.startswith("holdall.")}
    assert keys <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert {span.attributes["gen_ai.conversation.id"] for span in traces.spans()} == {result.session}
    exported = "".join(span.to_json() for span in traces.spans()).lower()
    assert "sales" not in exported and "audit" not in exported


def failing_run(workspace, tracing):
    def look_up(who: str):
        raise ValueError(f"no {who}")

    model = ScriptedModel([[call("look_up", who="Zoe"), call("Zoe")], InvalidRequest("Zoe is not allowed")])
    with pytest.raises(InvalidRequest):
        Agent(model, workspace, tools=[look_up], middleware=[tracing]).run("Find Zoe")


def test_errors_are_marked_without_their_text(ws, traces):
    failing_run(ws, Tracing(traces))
    failed = [span.attributes["error.type"] for span in traces.spans() if span.status.status_code is StatusCode.ERROR]
    assert failed == ["tool_error", "tool_error", "InvalidRequest", "InvalidRequest"]
    assert "Zoe" not in "".join(span.to_json() for span in traces.spans())


def test_content_comes_when_asked_for_and_is_redacted(tmp_path, traces):
    failing_run(Workspace(tmp_path, redact=lambda text: text.replace("Zoe", "[name]")), Tracing(traces, content=True))
    spans = {span.name: span for span in traces.spans()}
    asked, called, answered, _ = json.loads(spans["chat scripted"].attributes["gen_ai.input.messages"])
    assert asked == {"role": "user", "parts": [{"type": "text", "content": "Find [name]"}]}
    assert (called["parts"][0]["type"], answered["parts"][0]["type"]) == ("tool_call", "tool_call_response")
    assert spans["execute_tool look_up"].attributes["gen_ai.tool.call.arguments"] == '{"who": "[name]"}'
    assert spans["invoke_agent holdall"].status.description.startswith("[name] is not allowed")
    assert "Zoe" not in "".join(span.to_json() for span in traces.spans())


def delegating(request):
    if len(request.messages) > 1:
        return "Done."
    return [call("task", description="inner") for _ in "ab"] if request.messages[0].text == "outer" else call("work")


def test_spans_nest_across_threads_coroutines_and_subagents(ws, traces):
    tracer = traces.get_tracer("mine")

    async def work():
        tracer.start_span("query").end()

    async def main():
        with tracer.start_as_current_span("request"):
            await Agent(ScriptedModel(delegating), ws, tools=[work], middleware=[Tracing(traces)]).arun("outer")

    asyncio.run(main())
    deepest = "request > invoke_agent holdall > execute_tool task > invoke_agent holdall > execute_tool work > query"
    assert paths(traces).count(deepest) == 2


def test_subagents_on_an_executor_stay_in_the_trace(ws, traces):
    with ThreadPoolExecutor(2) as executor:
        Agent(ScriptedModel(delegating), ws, executor=executor, middleware=[Tracing(traces)]).run("outer")
    assert len({span.context.trace_id for span in traces.spans()}) == 1
    assert paths(traces).count("invoke_agent holdall > invoke_agent holdall") == 2
    assert pickle.loads(pickle.dumps(Tracing(traces, name="scout"))).name == "scout"


def test_a_subagent_joins_the_trace_of_its_own_user(ws, traces):
    both_are_running = threading.Barrier(2, timeout=30)

    def script(request):
        if request.messages[-1].text == "outer":
            both_are_running.wait()
            return call("task", description="inner")
        return "Done."

    with ThreadPoolExecutor(2) as executor, ThreadPoolExecutor(2) as requests:
        agent = Agent(ScriptedModel(script), ws, executor=executor, middleware=[Tracing(traces)])
        list(requests.map(lambda user: agent.run("outer", "chat", user=user), ["ann", "bob"]))
    runs = [span.context.trace_id for span in traces.spans() if span.name == "invoke_agent holdall"]
    assert [runs.count(trace) for trace in set(runs)] == [2, 2]


def test_a_pause_is_no_error(ws, traces):
    with pytest.raises(Paused):
        Agent(ScriptedModel([call("ls")]), ws, middleware=[Tracing(traces), Approval(["ls"])]).run("Go")
    assert [span.attributes.get("holdall.paused") for span in traces.spans()] == [None, True, True]
    assert all(span.status.is_unset for span in traces.spans())


def test_without_a_provider_nothing_is_recorded(ws):
    from opentelemetry.trace import get_current_span

    def recording():
        return get_current_span().is_recording()

    model = ScriptedModel([call("recording"), "Done."])
    Agent(model, ws, tools=[recording], middleware=[Tracing(content=True)]).run("Go")
    assert model.requests[-1].messages[-1].text == "false"
