"""The finer rules of the policy, each shown by what changes without it."""

import pytest

from holdall import Policy, Tool
from holdall.errors import Overflow
from holdall.messages import assistant, user
from holdall.request import ToolSpec
from tests.support.conversations import shown, started, step, text, turn


def pointers(context):
    return sum(item.is_cleared for item in context.view.items)


def test_clearing_waits_for_a_batch(ws):
    context = started(ws, policy=Policy(working_budget=1_000, in_use=0))
    counts = []
    for number in range(7):
        step(context, text("english", 100, number))
        counts.append(pointers(context))
    assert min(count for count in counts if count) >= 4


def test_a_long_call_is_shortened_sooner_than_the_results_beside_it(ws):
    context = started(ws, policy=Policy(in_use=0))
    number = 0
    while not pointers(context):
        number += 1
        step(context, text("english", 50, number), content=text("english", 50, -number))
    seen = shown(context.prepare())
    assert text("english", 50, number - 4) in seen
    assert text("english", 50, 4 - number).replace("\n", "\\n") not in seen


def test_a_large_result_outlasts_the_clearing_that_its_successors_bring(ws):
    context = started(ws)
    for number in range(22):
        step(context, text("english", 55, number))
    step(context, large := text("english", 800, -1))
    while not pointers(context):
        step(context, text("english", 250, len(context.view.items)))
    assert large in shown(context.prepare())


def test_a_request_is_full_sooner_when_a_turn_has_ended(ws):
    context = started(ws, 16_000, policy=Policy(handoff_at=0.5))
    while context.tokens < 6_000:
        step(context, text("english", 20, len(context.view.items)))
    context.add(assistant("Done."))
    before = context.prepare().tokens
    assert not pointers(context)
    assert turn(context, "Next.").tokens < before


@pytest.mark.parametrize("steps", [3, 4])
def test_a_handoff_cuts_at_the_start_of_a_turn_if_one_is_near(ws, steps):
    context = started(ws)
    while not context.view.handoff:
        context.add(assistant("Done."), user(f"Task {len(context.view.items)}."))
        for _ in range(steps):
            step(context, text("english", 7, len(context.view.items)), thought=text("english", 7))
    after = context.view.items[context.view.items.index(context.view.handoff) + 1]
    assert after.shown.text.startswith("Task ")
    assert "[The steps between" not in shown(context.prepare())


def test_a_handoff_lists_the_files_that_were_written(ws):
    context = started(ws)
    for number in range(8):
        step(context, "Wrote it.", name="write_file", file_path=f"/files/{number}.md")
    turn(context, "Thanks.")
    context.compact()
    assert context.view.handoff.shown.text.partition("## Files written")[2].count("- /files/") == 8


@pytest.mark.parametrize(("lines", "is_believed"), [(100, False), (600, True)])
def test_a_guessed_window_holds_for_a_while_if_it_is_credible(ws, lines, is_believed):
    context = started(ws, 128_000)
    step(context, text("english", lines))
    context.prepare()
    context.overflowed(Overflow("Too long."))
    step(context, "ok")
    assert (context.window < 128_000) == is_believed
    for _ in range(21):
        step(context, "ok")
    assert context.window == 128_000


def test_a_few_large_tools_get_no_menu(ws):
    tools = [Tool(ToolSpec(f"tool_{number}", text("english", 90), {"type": "object"}), str) for number in range(6)]
    names = {spec.name for spec in started(ws, tools=tools).prepare().tools}
    assert {tool.name for tool in tools} <= names
