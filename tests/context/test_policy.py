"""What stays in view and what leaves. Each number in policy.py that matters has its effect tested here."""

import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest

from holdall import Context, Policy, tool
from holdall.events import Cleared, HandedOff
from holdall.messages import Opaque, Usage, assistant, result
from holdall.testing import ScriptedModel, call
from tests.support.conversations import read_back, shown, started, step, text, true_size, turn

SOURCE = "\n".join(f"    total_{number} = add_freight(order, rate={number})" for number in range(150))


@pytest.fixture
def events():
    return []


@pytest.fixture
def context(ws, events):
    return started(ws, model=ScriptedModel([]), on_event=events.append)


def count(events, kind):
    return sum(isinstance(event, kind) for event in events)


def log(number):
    """About 900 tokens."""
    return text("english", 55, number)


def busy(context, steps):
    for number in range(steps):
        step(context, log(number), name="build")
    return shown(context.prepare())


def test_a_file_that_is_being_edited_stays_while_unused_logs_leave(context):
    step(context, SOURCE, name="open", target="src/freight.py")
    for number in range(39):
        step(context, "Changed.", name="patch", target="src/freight.py", line=number)
        request = step(context, log(number), name="build")
        assert SOURCE in shown(request)
    assert log(3) not in shown(request)


def test_a_result_that_is_quoted_stays_though_no_call_names_it(context):
    step(context, SOURCE, name="open")
    lines = SOURCE.splitlines()
    for number in range(40):
        step(context, log(number), name="shell", script="\n".join(lines[number : number + 3]))
    assert SOURCE in shown(context.prepare())


def test_a_file_leaves_once_the_work_has_moved_on(context):
    step(context, SOURCE, name="open", target="src/freight.py")
    for number in range(8):
        step(context, "Changed.", name="patch", target="src/freight.py", line=number)
    assert SOURCE not in busy(context, 60)


def test_an_old_copy_of_a_file_gives_way_to_a_newer_one(context):
    step(context, SOURCE, name="open", target="src/freight.py")
    step(context, newer := SOURCE.replace("rate=7)", "rate=70)"), name="view", target="src/freight.py")
    for number in range(45):
        step(context, "Changed.", name="patch", target="src/freight.py", line=number)
        step(context, log(number), name="build")
    assert newer in shown(context.prepare())
    assert SOURCE not in shown(context.prepare())


def test_a_large_result_gets_time_to_be_used(context):
    step(context, large := text("english", 750, -1))
    for number in range(3):
        step(context, text("english", 600, number))
    step(context, "ok")
    assert [text("english", 600, number) in shown(context.prepare()) for number in (1, 2)] == [True, True]
    assert large not in busy(context, 40)


def test_the_newest_eight_thousand_tokens_are_always_whole(context):
    for number in range(90):
        request = step(context, log(number), key=number)
        assert all(log(earlier) in shown(request) for earlier in range(max(number - 9, 0), number))


def test_nothing_is_cleared_within_the_working_budget(context, events):
    requests = [step(context, log(number)) for number in range(45)]
    first_change = next(b for a, b in pairwise(requests) if b.messages[: len(a.messages)] != a.messages)
    assert 24_000 < max(map(true_size, requests)) < 30_000
    assert true_size(first_change) < 13_000


def test_long_replies_count_towards_the_budget_and_can_be_read_back(context):
    requests = [step(context, "ok", thought=log(number)) for number in range(150)]
    assert max(map(true_size, requests)) < 32_000
    shortened = next(request.messages[1].text for request in requests[1:] if "[Cleared" in request.messages[1].text)
    assert shortened.startswith(log(0)[:200])
    assert log(0) in read_back(context, shortened)


def test_short_notes_and_small_results_outlast_a_clearing(context, events):
    step(context, small := text("english", 6), thought=(note := text("english", 6, 1)))
    seen = busy(context, 40)
    assert (count(events, Cleared), count(events, HandedOff)) == (1, 0)
    assert small in seen
    assert note in seen


def test_reasoning_that_cannot_be_cleared_brings_a_handoff(context, events):
    for _ in range(60):
        request = context.prepare()
        asked = call("think")
        reply = replace(assistant(Opaque("m", {"sealed": "x"}), asked), usage=Usage(output=800))
        context.add(reply, result(asked, "ok"))
        assert request.tokens < 36_000
    assert 1 <= count(events, HandedOff) <= 3


def test_handoffs_stay_rare_in_a_long_run(context, events):
    busy(context, 300)
    assert 3 <= count(events, HandedOff) <= 7


def test_a_repeated_result_is_sent_once(context):
    for _ in range(6):
        step(context, SOURCE, name="shell", command="cat app.py")
    request = context.prepare()
    assert shown(request).count(SOURCE) == 1
    assert "shell(cat app.py)" in request.messages[-1].text
    assert [message.text for message in context.session.messages()].count(SOURCE) == 6


def test_a_repeat_keeps_its_first_copy_in_view_and_works_without_it(context):
    for number in range(40):
        step(context, SOURCE, name="shell", command="cat app.py")
        assert SOURCE in shown(context.prepare())
        step(context, log(number), name="build")
    step(context, SOURCE, name="shell", command="cat app.py")
    repeat = context.prepare().messages[-1].text
    assert SOURCE not in busy(context, 60)
    assert SOURCE in read_back(context, repeat)
    step(context, SOURCE, name="shell", command="cat app.py")
    assert SOURCE in shown(context.prepare())


def test_a_pointer_says_what_it_hides(context):
    step(context, f"Invoice INV-20931 is overdue.\n{log(-1)}", name="mailbox", folder="finance")
    busy(context, 40)
    pointer = context.prepare().messages[2].text
    assert re.match(r"\[Cleared: \S+ offset=\d+ limit=\d+\] mailbox\(finance\)", pointer)
    assert "INV-20931" in pointer.partition("Names:")[2]
    assert len(pointer) < 300


def test_text_that_was_read_back_points_to_where_it_first_was(context):
    step(context, log(-1))
    busy(context, 40)
    place = re.match(r"\[Cleared: (\S+) offset=(\d+) limit=(\d+)\]", context.prepare().messages[2].text)
    asked = call("read_file", file_path=place[1], offset=int(place[2]), limit=int(place[3]))
    context.add(assistant(asked))
    context.add(context.call(asked))
    pointers = set()
    for number in range(50):
        request = step(context, log(number + 100))
        pointers |= {message.text[: len(place[0])] for message in request.messages if message.call_id == asked.id}
    assert place[0] in pointers


def test_a_handoff_has_an_index_of_names_within_its_budget(context):
    step(context, "Saved.", name="save", target="reports/q3_freight.md")
    step(context, "The container is MSKU-7781234.")
    for number in range(10):
        step(context, text("ids", 100, number))
    for _ in range(2):
        turn(context, "Next topic.")
        context.compact()
    index = context.view.handoff.shown.text.partition("## Names")[2].partition("##")[0]
    assert "reports/q3_freight.md" in index
    assert "MSKU-7781234" in index
    assert 1_000 < len(index) < 3_000


@pytest.mark.parametrize(
    ("output", "tidy"),
    [
        ("\x1b[32mPASS\x1b[0m  test_a\n" * 60, "PASS  test_a\n" * 60),
        ("".join(f"Fetching {n}%\r" for n in range(101)) + "\nDone.", "[100 progress updates] Fetching 100%\r\nDone."),
        ("".join(f"{n:6}\t\t x = {n} \n" for n in range(60)), "".join(f"{n}\t\t x = {n} \n" for n in range(60))),
    ],
    ids=["colour", "progress", "line numbers"],
)
def test_noise_is_left_out_of_requests_but_not_of_the_history(context, output, tidy):
    step(context, output)
    shown_text, *notice = context.prepare().messages[-1].parts
    assert shown_text.text == tidy
    assert bool(notice) == ("\x1b" in output or "\r" in output)
    assert context.session.export()[-1]["content"] == output


@pytest.mark.parametrize(
    "exact",
    [
        "def f():  \r\n\treturn   1\r\n\r\n\r\n" * 40,
        "".join(f"shop {number},{number}%\r" for number in range(90)),
        "".join(f"  {number * 7}\tcrates\n" for number in range(90)),
        "".join(f"{number:4}\tcrates\n" for number in range(90)),
        json.dumps({"rows": list(range(90))}, indent=8),
    ],
    ids=["spaces and CRLF", "CR as line end", "a column of numbers", "aligned ids", "indented JSON"],
)
def test_text_that_may_be_copied_into_an_edit_stays_exact(context, exact):
    step(context, exact)
    assert context.prepare().messages[-1].text == exact


def test_a_fresh_result_in_a_small_window_pushes_out_what_is_in_use(ws):
    context = started(ws, 32_000)
    for number in range(12):
        step(context, page := text("english", 560, number), target="book.txt", page=number)
        assert context.prepare().messages[-1].text == page
    assert context.view.state.handoffs <= 1


def test_the_budgets_of_a_policy_hold(ws):
    context = started(ws, policy=Policy(working_budget=6_000, keep_share=0.3, in_use=0))
    step(context, SOURCE, name="open", target="src/freight.py")
    requests = [step(context, log(number), target="src/freight.py", line=number) for number in range(40)]
    assert max(map(true_size, requests)) < 13_000
    assert SOURCE not in shown(requests[-1])


def test_a_mark_stands_where_a_handoff_left_out_steps(context, ws):
    step(context, SOURCE, name="open", target="src/freight.py")
    while not context.view.handoff:
        step(context, "Changed.", name="patch", target="src/freight.py", note=text("english", 5))
        step(context, log(len(context.view.items)), name="build")
    request = context.prepare()
    texts = [message.text for message in request.messages]
    assert texts[texts.index(SOURCE) + 1] == "[The steps between these have left the window.]"
    assert Context(ws, "s", 200_000).prepare().messages == request.messages


def test_a_result_that_changed_and_changed_back_is_shown_again(context):
    for output in (failed := f"FAILED\n{log(1)}", f"PASSED\n{log(2)}", failed):
        step(context, output, name="shell", command="pytest")
    assert context.prepare().messages[-1].text == failed


def test_a_repeat_by_a_keep_tool_is_kept(ws):
    context = started(ws, tools=[tool(lambda: SOURCE, name="rules", keep=True)])
    step(context, SOURCE, name="open")
    step(context, SOURCE, name="rules")
    assert SOURCE in busy(context, 60)


def test_results_that_are_only_new_do_not_empty_the_cache_at_every_step(ws):
    context = started(ws, 32_000)
    requests = [step(context, text("english", 200, number), key=number) for number in range(30)]
    assert sum(b.messages[: len(a.messages)] != a.messages for a, b in pairwise(requests)) <= 8


@pytest.mark.parametrize(
    "view",
    [
        json.dumps({"output": SOURCE, "exit_code": 0}),
        "\n".join(f"L{number}: {line}" for number, line in enumerate(SOURCE.splitlines())),
        "\n".join(f"{number:4} | {line}" for number, line in enumerate(SOURCE.splitlines())),
        "\n".join(f"src/freight.py:{number}:{line}" for number, line in enumerate(SOURCE.splitlines())),
    ],
    ids=["inside JSON", "L numbers", "bars", "grep"],
)
def test_a_quote_is_found_however_tools_spell_lines(context, view):
    step(context, view, name="open")
    lines = SOURCE.splitlines()
    for number in range(40):
        step(context, log(number), name="apply", patch="\n".join(f"-{line}" for line in lines[number : number + 3]))
    assert view in shown(context.prepare())
