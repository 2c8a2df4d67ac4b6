from dataclasses import replace

import pytest

from holdall import Policy
from holdall.errors import InvalidInput
from holdall.inspection import replay, trace
from holdall.inspection.billing import Bill, price, sizer
from holdall.inspection.visibility import Need, Viewer, find_needs
from holdall.messages import Usage, assistant, result, user
from holdall.request import Request, ToolSpec
from holdall.testing import ScriptedModel, call
from tests.support.conversations import text
from tests.support.inspected import fetching

LINE = "def total(rows): return sum(rows) + fee"
LONG_RUN = fetching(text("english", 80, seed) for seed in range(60))


def test_a_bill_reads_from_the_cache_as_far_as_a_request_is_the_same():
    bill = Bill(lambda message: 100)
    a, b, c = user("a"), assistant("b"), user("c")
    tool = ToolSpec("fetch", "", {})
    requests = [
        Request((), (a,)),
        Request((), (a, b, c)),
        Request((), (a, assistant("cleared"), c)),
        Request((), (a, b, c, b)),  # An older start is still in the cache.
        Request((), (a, b, c, b), tools=(tool,)),  # Tools come first.
    ]
    usages = [bill.charge(request) for request in requests]
    assert [(usage.input, usage.cached) for usage in usages] == [(100, 0), (300, 100), (300, 100), (400, 300), (500, 0)]
    assert bill.total == pytest.approx(500 * 0.1 + 1_100 * 1.25)


def test_with_nothing_to_manage_only_holdalls_prompt_is_extra():
    report = replay(fetching(["One.", "Two."]))
    prompt = report.steps[0].tokens - report.steps[0].without
    assert report.billed - report.billed_without == pytest.approx(prompt * (1.25 + 0.1 + 0.1))
    assert report.cost > 1
    assert report.in_view is None


def test_summaries_are_billed_and_no_model_is_asked(ws):
    model = ScriptedModel([])
    report = replay(LONG_RUN, 16_000, policy=Policy(max_cleared=10, summariser=model), workspace=ws)
    steps_alone = sum(step.cached * 0.1 + (step.tokens - step.cached) * 1.25 for step in report.steps)
    assert report.summaries > 0
    assert report.billed > steps_alone + report.summaries * 5 * 400
    assert report.cost < 1
    assert max(step.tokens for step in report.steps) <= Policy().limit(16_000)
    assert not model.requests
    assert sum(price(step.usage) for step in trace(ws, report.session).steps) == pytest.approx(report.billed)


def test_a_line_that_has_left_the_window_is_a_miss():
    results = [f"{text('english', 80)}\n{LINE}", *(text("english", 80, seed) for seed in range(1, 30)), "Order A-77123"]
    recording = fetching(results, answer=f"For A-77123:\n{LINE}")
    small = replay(recording, 8_000)
    assert small.steps[-1].missed == [LINE]
    assert (small.in_view, small.lines_in_view) == (0.5, 0)
    assert replay(recording, 200_000, policy=Policy(working_budget=100_000)).in_view == 1


def test_recorded_usage_sets_the_sizes_and_does_not_mislead_the_engine():
    size = sizer()
    with_usage = []
    for message in LONG_RUN:
        if message.role == "assistant":
            reported = 9_000 + round(1.3 * sum(map(size, with_usage)))
            message = replace(message, usage=Usage(reported))
        with_usage.append(message)
    report = replay(with_usage)
    assert report.calibration.factor == pytest.approx(1.3, abs=0.01)
    assert report.calibration.unrecorded == pytest.approx(9_000, abs=5)
    assert report.steps[-1].without + 9_000 == pytest.approx(reported, rel=0.01)
    assert report.window >= reported > 32_000
    assert max(step.tokens for step in report.steps) > Policy().working_budget


def test_an_existing_conversation_is_left_alone(ws):
    ws.session("s").extend([user("Mine.")])
    with pytest.raises(InvalidInput, match="already"):
        replay([{"role": "user", "content": "Hello."}], workspace=ws, session="s")
    assert len(ws.session("s").export()) == 1


@pytest.mark.parametrize(
    ("given", "needs"),
    [
        ("Order 51234 of parseRows in app.py", ["51234", "app.py", "parseRows"]),
        ("订单51234已发货", ["51234"]),
        ("\x1b[31mparseRows\x1b[0m", ["parseRows"]),
        ("The well-known Order", []),
        ("user_key", []),
        (f"    12\t    {LINE}", [LINE]),
        (f"src/a.py:12:{LINE}\r", [LINE]),
        (f"+{LINE}", [LINE]),
        (f'{{"output": "first\\n{LINE}\\n"}}', [LINE]),
    ],
)
def test_what_a_reply_took_from_a_result(given, needs):
    asked = call("fetch")
    used = call("edit", text=f"The well-known Order 51234, user_key, parseRows, app.py\n    {LINE}")
    _, found = find_needs([user("See user_key."), assistant(asked), result(asked, given), assistant(used)])
    assert [need.text for need in found] == needs


def test_a_term_inside_a_longer_word_is_not_in_view():
    needs = [Need("1234", is_line=False), Need("5678", is_line=False)]
    assert Viewer().missing(needs, Request((), (user("5678, 51234 and 56789"),))) == needs[:1]
