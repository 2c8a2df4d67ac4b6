"""For any conversation and window: requests fit, calls stay paired, and what left can be read back."""

import tempfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdall import Context, Policy, Workspace
from holdall.context import past_request
from holdall.formats import openai
from holdall.messages import ToolCall, Usage, assistant, result, user
from tests.support.conversations import KINDS, check_pairs, read_back, step, text, true_size

made_up = st.builds(text, st.sampled_from(KINDS), st.sampled_from([0, 1, 5, 20, 60, 150, 900]), st.integers(0, 99))
awkward = st.text(st.sampled_from("a\r\n`<!->\x00&#;é"), max_size=40)
texts = st.builds(str.__add__, made_up, awkward)
rounds = st.tuples(texts, st.lists(st.tuples(st.sampled_from(["", "call_0", "x/y"]), texts, texts), max_size=4))
turns = st.lists(st.tuples(texts, st.lists(rounds, min_size=1, max_size=6)), min_size=1, max_size=5)


@settings(max_examples=25)
@given(turns, st.integers(4_000, 30_000), st.booleans())
def test_any_conversation(conversation, window, reports_usage):
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        context, said, requests = Context(workspace, "s", window, policy=Policy(recall=False)), [], []

        def add(*messages):
            said.extend(messages)
            context.add(*messages)

        for question, replies in conversation:
            add(user(question))
            for thought, asked in replies:
                requests.append(request := context.prepare())
                assert true_size(request) <= window
                check_pairs(request)
                calls = [ToolCall(id_, "fetch", arguments) for id_, arguments, _ in asked]
                usage = Usage(true_size(request)) if reports_usage else None
                add(replace(assistant(thought, *calls), usage=usage))
                add(*(result(made, output) for made, (_, _, output) in zip(calls, asked, strict=True)))
        context.prepare()

        assert workspace.session("s").export() == [openai.dump(message) for message in said]
        numbers = [record.number for record in workspace.session("s").records() if record.message]
        originals = dict(zip(numbers, said, strict=True))
        for item in context.view.items:
            if item.record.message and item.shown.text != (whole := originals[item.record.number].text):
                assert whole in read_back(context, item.shown.text)
        resumed = Context(workspace, "s", window).view
        assert [item.shown for item in resumed.items] == [item.shown for item in context.view.items]
        assert past_request(workspace.session("s"), len(requests) // 2 + 1) == requests[len(requests) // 2]


@pytest.mark.parametrize("vocabulary", ["o200k_base", "cl100k_base"])
@pytest.mark.parametrize("kind", KINDS)
def test_estimates_lean_high_without_waste(ws, kind, vocabulary):
    context = Context(ws, window=24_000)
    context.add(user("Read them all."))
    for number in range(25):
        request = step(context, text(kind, 20 + number * 37 % 90, number), vocabulary=vocabulary)
        ratio = request.tokens / true_size(request, vocabulary)
        assert number < 3 or 1.0 <= ratio <= 1.3, (number, ratio)


def test_a_tokenizer_of_ones_own(ws):
    context = Context(ws, window=100_000, policy=Policy(tokenizer=len))
    before = context.prepare().tokens
    context.add(user("word " * 1000))
    assert 5000 <= context.prepare().tokens - before <= 5500


def test_senseless_usage_is_ignored(ws):
    context = Context(ws)
    context.add(user(text("english", 100)))
    before = context.prepare().tokens
    context.add(replace(assistant("Yes."), usage=Usage(input=7)))
    assert context.prepare().tokens > before
