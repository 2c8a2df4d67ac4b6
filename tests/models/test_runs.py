"""Whole runs through what servers really do."""

import pytest

from holdall import Agent, Policy
from holdall.events import ReasoningDelta
from holdall.testing import call
from tests.support.provider import Failure
from tests.support.provider_requests import PNG


def page(number: int) -> str:
    """Read one page."""
    return " ".join(f"Item {number}-{item} is in stock." for item in range(80))


def picture() -> list:
    """Take a picture."""
    return ["Taken.", PNG]


@pytest.mark.parametrize(
    "refusal",
    [
        "Cannot truncate prompt with n_keep ({size}) >= n_ctx (4096)",
        "However, the model's context length is only 4096 tokens",
        "Please reduce the length of the messages or completion.",
    ],
)
def test_a_run_shrinks_to_a_window_that_only_a_refusal_reveals(refusal, serve, ws):
    steps = iter([*(call("page", number=number) for number in range(10)), "Done."])

    def answer(seen):
        if seen.tokens > 4096:
            return Failure(400, refusal.format(size=seen.tokens))
        return "A summary." if seen.is_summary else next(steps)

    serve(answer)
    assert Agent("openai-chat:m", workspace=ws, tools=[page]).run("Read it all.").text == "Done."


def test_a_refused_image_becomes_a_pointer_and_the_turn_goes_on(serve, ws):
    def answer(seen):
        if seen.media:
            return Failure(500, "image input is not supported - hint: you may need to provide the mmproj")
        return "Done." if seen.results else call("picture")

    provider = serve(answer)
    agent = Agent("openai-chat:m", workspace=ws, tools=[picture], max_retries=0)
    assert [agent.run(prompt, "s").text for prompt in ("Look.", "And now?")] == ["Done.", "Done."]
    assert ".png" in provider.requests[-1].last_result
    assert sum(bool(seen.media) for seen in provider.requests) == 1


def test_the_model_is_told_of_a_call_that_the_server_could_not_read(serve, ws):
    error = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": "<function=page>"}
    provider = serve([Failure(400, {"error": error}), call("page", number=1), "Done."])
    assert Agent("openai-chat:m", workspace=ws, tools=[page]).run("Read page 1.").text == "Done."
    assert provider.requests[1].shows("<function=page>")


def test_reasoning_is_an_event_of_its_own(kind, serve, ws):
    serve(["Hello."], reasoning=True)
    events = list(Agent(f"{kind}:m", workspace=ws).stream("Hi"))
    assert "".join(event.text for event in events if isinstance(event, ReasoningDelta)) == "Private thought 1."
    assert events[-1].text == "Hello."


def test_a_summary_reads_the_last_request_from_the_cache(kind, serve, ws):
    provider = serve([*(call("page", number=number) for number in range(14)), "Done."])
    agent = Agent(f"{kind}:m", workspace=ws, tools=[page], window=9000, policy=Policy(max_cleared=2))
    assert agent.run("Read it all.").text == "Done."
    place = next(place for place, seen in enumerate(provider.requests) if seen.is_summary)
    assert provider.requests[place].cached == provider.requests[place - 1].tokens
