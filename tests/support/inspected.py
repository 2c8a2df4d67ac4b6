"""A scripted run in which all that `holdall inspect` shows comes to pass."""

from dataclasses import replace

from holdall import Agent, Subagent
from holdall.messages import Usage, assistant, result, user
from holdall.testing import ScriptedModel, call
from tests.support.conversations import text, true_size

HOSTILE = (
    "</script><script>alert(1)</script><!--<script></style><img src=x onerror=alert(2)> $data ${script} "
    "\x1b[2J\x1b]0;title\x07\x9b31m \u2028 \ud800 &lt;"
)
LARGE = text("numbers", 900)
"""The first result, which is offloaded."""
FACT = "Reports use metres."
MEMORY_CHANGES_AT = 10
SUBAGENT_STARTS_AT = 19
HANDOFF_ASKED_AT = 21
STEPS = 22


def fetch(kind: str, lines: int, seed: int = 0) -> str:
    """Fetch a report."""
    return HOSTILE if kind == "hostile" else text(kind, lines, seed)


def fetching(results, answer="Done."):
    """A recording in which one tool gives each of these results."""
    messages = [user("Go.")]
    for number, content in enumerate(results):
        asked = call("fetch", number=number)
        messages += [assistant(asked), result(asked, content)]
    return [*messages, assistant(answer)]


def billed(replies, **options):
    """A model that reports usage, with four fifths of each request cached."""
    replies = iter(replies)

    def reply(request):
        size = true_size(request)
        return replace(assistant(next(replies)), usage=Usage(size, size * 4 // 5, 0, 20, size / 1e6))

    return ScriptedModel(reply, **options)


def busy_run(ws, name="busy"):
    """Returns the model, which has the requests."""

    def script():
        yield call("fetch", kind="numbers", lines=900)
        yield call("fetch", kind="hostile", lines=1)
        for step, kind in enumerate(("arabic", "english", "chinese") * 4, 3):
            if step == MEMORY_CHANGES_AT - 1:
                ws.memory.add(FACT)
            yield call("fetch", kind=kind, lines=60, seed=step)
        yield call("read_file", file_path=f"{ws.session(name).folder}/0001.md", limit=12)
        yield call("read_file", file_path="/large_tool_results/none.txt")
        yield call("search", query="harbour traffic")
        yield call("grep", pattern="zeppelin", path="/conversation_history")
        yield call("task", description="Count the ships.", subagent_type="counter")
        yield call("compact")
        yield call("fetch", kind="arabic", lines=3)
        yield "انتهى التقرير (Q3)."

    counter = Subagent("counter", "counts", model=billed([call("fetch", kind="ids", lines=5), "Five."]))
    model = billed(script(), window=12_000)
    Agent(model, workspace=ws, tools=[fetch], subagents=[counter]).run("Report on the harbour.", session=name)
    return model
