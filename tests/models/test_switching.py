"""One conversation, several providers."""

import pytest

from holdall import Agent, Policy, Workspace
from holdall.testing import call
from tests.support.provider_requests import PNG


def look(key: str) -> list:
    """Look something up."""
    return [f"The value of {key}.", PNG]


@pytest.mark.parametrize("streamed", [False, True])
def test_openai_to_anthropic_to_gemini_and_back(serve, tmp_path, streamed):
    pair = ["Checking.", call("look", key="a"), call("look", key="b")]
    saving = [call("remember", fact="Answer in bullet points."), *pair[1:]]
    provider = serve([saving, "One.", pair, "Two.", pair, "Three.", pair, "Four."], reasoning=True)
    answers = []
    for model in ("openai:gpt-5", "anthropic:claude-sonnet-4-5", "gemini:gemini-2.5-flash", "openai:gpt-5"):
        agent = Agent(model, workspace=Workspace(tmp_path), tools=[look])  # all that it knows comes from the files
        prompt = f"Question {len(answers)}"
        answers.append(list(agent.stream(prompt, session="s"))[-1] if streamed else agent.run(prompt, session="s"))

    assert [answer.text for answer in answers] == ["One.", "Two.", "Three.", "Four."]
    assert all(answer.usage.cost > 0 for answer in answers) and not provider.refused
    thoughts = [[int(thought[-2]) for thought in seen.reasoning] for seen in provider.requests]
    assert thoughts == [[], [1], [], [3], [], [5], [1, 2], [1, 2, 7]]
    last = provider.requests[-1]
    assert "Answer in bullet points." in last.system
    assert len(last.results) == 9 and last.media == ["image/png"] * 8
    assert all(map(last.shows, ("Question 0", "One.", "Two.", "Three.")))


def test_a_run_goes_on_past_a_window_that_only_the_refusal_names(kind, serve, ws):
    def page(number: int) -> str:
        """Read one page."""
        return " ".join(f"Item {number}-{item} is in stock." for item in range(80))

    provider = serve([*(call("page", number=number) for number in range(14)), "Done."], window=7000, reasoning=True)
    assert Agent(f"{kind}:m", workspace=ws, tools=[page]).run("Read it all.").text == "Done."
    assert len(provider.refused) <= 4 and all(seen.tokens <= 7000 for seen in provider.requests)
    assert provider.requests[-1].last_result == page(13)


def test_a_handoff_in_the_middle_of_signed_calls_breaks_no_rule(kind, serve, ws):
    steps = [[f"Step {number}. " + "I weigh this up. " * 150, call("look", key=str(number))] for number in range(12)]
    provider = serve([*steps, "Done."], reasoning=True)
    agent = Agent(f"{kind}:m", workspace=ws, tools=[look], window=12_000, policy=Policy(max_cleared=2))
    assert agent.run("Look at it all.").text == "Done."
    assert any(seen.is_summary for seen in provider.requests) and not provider.refused
    assert provider.requests[-1].shows(provider.summary)
