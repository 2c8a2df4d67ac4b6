import time
from dataclasses import replace

import pytest

from holdall import Middleware, Workspace, tokens, tool
from holdall.context import past_request
from holdall.errors import InvalidInput
from holdall.events import HandedOff, Offloaded
from holdall.plans import progress, resume_plan, run_plan
from holdall.testing import call

LONG = "".join(f"Line {number} of a long text about returns.\n" for number in range(3_000))


def step(name, *needs, **more):
    return {"step": name, "requires": list(needs), **more}


def forms(ws, name):
    return {used.id: (used.form, used.why) for used in progress(ws, "r").consumed[name]}


@pytest.fixture
def stock():
    @tool(read_only=True)
    def stock(sku: str = "all") -> str:
        calls.append(sku)
        return f"{sku} at lookup {len(calls)}"

    calls = stock.function.calls = []
    return stock


def test_each_type_of_input_is_shown(agent, put, ws, stock):
    put("/files/order_12.md", "\ufeffA kettle.\r\n")
    put("/files/unrelated.md", "Zebras graze by the warehouse.")
    put("/files/policies/returns_v2.md", "Thirty days.")
    put("/files/schemas/reply.json", '{"title": "Reply"}')
    put("/skills/tone/SKILL.md", "---\nname: tone\ndescription: How to write.\n---\nBe brief.")
    needs = [
        {"type": "artefact", "id": "order_12"},
        {"type": "tool_result", "id": "stock"},
        {"type": "policy", "id": "returns_v2"},
        {"type": "schema", "id": "reply"},
        {"type": "skill", "id": "tone"},
        {"type": "search", "query": "zebra"},
        {"type": "plan", "id": "b"},
    ]
    worker = agent(tools=[stock])
    result = run_plan([step("a", *needs), step("b", task="Ship it.")], worker, "r")
    wanted = [
        "\nA kettle.\n",
        "all at lookup 1",
        "Thirty days.",
        '"Reply"',
        "Be brief.",
        "Zebras",
        "b (later): Ship it.",
    ]
    assert [text for text in wanted if text not in worker.model.shown("a")] == []
    assert [text for text in wanted if text in worker.model.shown("b")] == []
    assert {form for form, _ in forms(ws, "a").values()} == {"whole"}
    assert result.text == "Answer of b."
    rebuilt = past_request(ws.session("r~a"), 1)
    assert (rebuilt.system, rebuilt.messages) == (
        worker.model.given["a"][0].system,
        worker.model.given["a"][0].messages,
    )


@pytest.mark.parametrize(("budget", "form"), [(1_500, "preview"), (200, "preview"), (20, "left_out")])
def test_over_its_budget_an_item_gives_way_to_its_path(agent, put, ws, budget, form):
    put("/files/big.txt", LONG)
    worker = agent()
    run_plan(step("a", {"type": "artefact", "id": "big", "max_tokens": budget}), worker, "r")
    message = worker.model.given["a"][0].messages[0].text
    assert "/files/big.txt" in message
    assert ("Line 0 " in message and "Line 2999 " in message) == (form == "preview")
    assert tokens.count(message) < budget + 80
    assert forms(ws, "a")["big"] == (form, f"over its budget of {budget:,} tokens")


def test_a_previewed_result_can_be_read_whole(agent, ws):
    need = {"type": "tool_result", "id": "dump", "max_tokens": 300}
    worker = agent(tools=[tool(lambda: iter([LONG] * 5), name="dump")])
    run_plan([step("a", need), step("b", need, excludes="chat_history")], worker, "r")
    used = progress(ws, "r").consumed["b"][0]
    assert used.path in worker.model.shown("b") and used.path.startswith("/large_tool_results/r~b/")
    assert ws.files.read(used.path).decode() == LONG * 5


def test_the_record_is_true_in_a_small_window(agent, put, ws):
    for name, text in {"big": LONG, "bigger": LONG * 2, "small": "Short."}.items():
        put(f"/files/{name}.md", text)
    put("/files/scan.png", b"\x89PNG\r\n\x1a\n\0")
    worker = agent(window=8_000, on_event=(events := []).append)
    run_plan(step("a", *({"type": "artefact", "id": n} for n in ("big", "small", "bigger", "scan"))), worker, "r")
    assert [form for form, _ in forms(ws, "a").values()] == ["preview", "whole", "preview", "left_out"]
    assert "Short." in worker.model.shown("a") and "/files/scan.png" in worker.model.shown("a")
    assert not any(isinstance(event, Offloaded) for event in events)


def test_a_pin_is_whole_in_every_request(agent, put):
    policy = LONG[:25_000].strip()  # over its budget, and over what the engine would offload
    put("/files/policies/p.md", policy)
    put("/files/big.md", LONG)
    reads = [["Thinking. " * 400, call("read_file", file_path="/files/big.md", offset=n * 100)] for n in range(12)]
    worker = agent({"a": reads}, window=16_000, on_event=(events := []).append)
    run_plan(step("a", {"type": "policy", "id": "p", "pinned": True, "max_tokens": 100}), worker)
    assert any(isinstance(event, HandedOff) for event in events)
    assert all(policy in request.system[0] for request in worker.model.requests)


def test_all_faults_come_by_name_before_any_call(agent, put, ws, stock):
    put("/files/policies/huge.md", LONG)
    put("/files/twice.md", "1")
    put("/files/twice.csv", "2")
    faulty = step(
        "b",
        *(
            {"type": kind, "id": f"no_{kind}"}
            for kind in ("artefact", "tool_result", "policy", "skill", "schema", "plan")
        ),
        {"type": "artefact", "id": "c"},
        {"type": "artefact", "id": "twice"},
        {"type": "artefact", "id": "twice.csv"},
        {"type": "policy", "id": "huge", "pinned": True},
        {"type": "tool_result", "id": "stock", "arguments": {"colour": "red"}},
        excludes=["*.CSV", "/secret/**"],
    )
    worker = agent(tools=[stock], window=16_000)
    with pytest.raises(InvalidInput) as raised:
        run_plan([step("a", {"type": "tool_result", "id": "stock"}), faulty, step("c")], worker)
    wanted = [*(need["id"] for need in faulty["requires"][:6]), "'c'", "could be", "also excludes", "never shortened"]
    lines = str(raised.value).splitlines()
    assert all(text in line for text, line in zip([*wanted, "colour", "/secret/**", ws.root.url], lines, strict=True))
    assert not (worker.model.requests or stock.function.calls or ws.sessions())


def test_a_failed_fetch_stops_before_the_model_and_can_be_resumed(agent):
    answers = iter([])
    worker = agent(tools=[tool(lambda: next(answers), name="feed")])
    with pytest.raises(InvalidInput, match="Step a requires the tool_result 'feed'"):
        run_plan(step("a", {"type": "tool_result", "id": "feed"}), worker, "r")
    assert not worker.model.requests
    answers = iter(["Back up."])
    resume_plan("r", worker)
    assert "Back up." in worker.model.shown("a")


@pytest.mark.parametrize(
    ("freshness", "lookups"), [("any", [1, 1, 1]), ("phase", [1, 1, 2]), ("current", [1, 2, 3]), ("90m", [1, 1, 2])]
)
def test_a_stale_result_is_fetched_again(agent, stock, monkeypatch, freshness, lookups):
    class Slow(Middleware):
        def around_model(self, request, proceed):
            now = time.time()
            monkeypatch.setattr(time, "time", lambda: now + 3_600)
            return proceed(request)

    need, worker = (
        {"type": "tool_result", "id": "stock", "freshness": freshness},
        agent(tools=[stock], middleware=[Slow()]),
    )
    run_plan(
        [{"phase": "p", "steps": [step("a", need), step("b", need)]}, {"phase": "q", "steps": step("c", need)}], worker
    )
    assert all(f"at lookup {number}" in worker.model.shown(name) for name, number in zip("abc", lookups, strict=True))
    assert len(stock.function.calls) == lookups[-1]


def test_the_models_own_calls_are_reused_and_repeated(agent, stock):
    need = {"type": "tool_result", "id": "stock"}
    worker = agent({"a": [call("stock", sku="K2"), call("stock", sku="K3")]}, tools=[stock])
    run_plan([step("a"), step("b", need), step("c", need | {"freshness": "current"})], worker)
    assert "K2 at lookup 1" in worker.model.shown("b") and "K3 at lookup 2" in worker.model.shown("b")
    assert "K2 at lookup 3" in worker.model.shown("c") and "lookup 1" not in worker.model.shown("c")


def test_a_phase_is_demoted_to_its_summary_and_can_be_promoted(agent, ws):
    worker = agent({"a": ["Raw finding."], "p": ["The gist."]})
    later = [
        step("c"),
        step("d", {"type": "artefact", "id": "a"}),
        step("e", excludes=["phase_summaries", "chat_history"]),
    ]
    plan = [{"phase": "p", "steps": [step("a"), step("b")], "summary": "the totals"}, {"phase": "q", "steps": later}]
    result, shown = run_plan(plan, worker, "r"), worker.model.shown
    assert ["Raw finding." in shown(name) for name in "bpcde"] == [True, True, False, True, False]
    assert ["The gist." in shown(name) for name in "cde"] == [True, True, False]
    assert "the totals" in shown("p") and result.artefacts["a"] in shown("c") and "Answer of d" not in shown("e")
    assert {"read_file"} <= {spec.name for spec in worker.model.given["p"][0].tools} <= {"grep", "query", "read_file"}
    assert forms(ws, "d")["a"] == ("whole", "promoted")
    assert ("left_out", "demoted to its summary") in forms(ws, "c").values()


def test_what_is_carried_does_not_grow_with_the_plan(agent, ws):
    worker = agent()
    run_plan([step(f"s{number}") for number in range(14)], worker, "r")
    assert worker.model.shown("s13").count("Answer of") == 8
    assert forms(ws, "s13")["s0 ... s4 (5)"] == ("left_out", "not among the newest 8")


def test_redaction_reaches_every_file_of_a_run(agent, tmp_path):
    worker = agent({"a": ["It is hunter2."]}, tools=[tool(lambda key: f"hunter2 {key}", name="vault")])
    worker = replace(worker, workspace=Workspace(tmp_path, redact=lambda text: text.replace("hunter2", "***")))
    need = {"type": "tool_result", "id": "vault", "arguments": {"key": "hunter2"}}
    run_plan(step("a", need, {"type": "plan"}, task="Use hunter2."), worker)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []
