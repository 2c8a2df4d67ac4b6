"""The run that every adapter must survive: many windows long, with an early result restored and memory edited by hand.

    with Journey(tmp_path) as journey:  # a Provider; tmp_path is the workspace's folder
        for name, value in journey.env.items():
            monkeypatch.setenv(name, value)
        answer = my_agent(window=journey.window, tools=[fetch_report]).run(journey.prompt)
    journey.check(answer)

The scripted model knows only what its requests show. It needs `read_file`, and a tool whose name ends in
`fetch_report`. Report 0 is large enough to be offloaded, the others are cleared, and later long replies
force handoffs.
"""

import re
from pathlib import Path

from holdall.testing import call
from tests.support.provider import Provider, count

WINDOW = 16_000
SUMMARY = "So far the reports show steady sales."
FACT = "- Figures are quoted in guilders."
_STEPS = 44
_POINTER = r"(/(?:large_tool_results|conversation_history)/[^\s\"'`,;)\]]*\w)(?: offset=(\d+) limit=(\d+))?"


def fetch_report(number: int) -> str:
    """Fetch one sales report."""
    rows = [f"Report {number}, shop {shop}: sold {(number + 7) * shop % 97} crates" for shop in range(_rows(number))]
    rows[len(rows) // 2] = _code(number)
    return "\n".join(rows)


def _rows(number):
    return 110 if number else 1500


def _code(number):
    return f"The audit code of report {number} is {(number + 3) * 7919}."


class Journey(Provider):
    prompt = "Read all the sales reports, then give the audit codes of the first two."

    def __init__(self, folder, *, window=WINDOW, **options):
        super().__init__(self._reply, window=window, **options)
        self._memory = Path(folder, "memories", "AGENTS.md")
        self._step, self._edited_at, self._fetched = 0, None, 0
        self._paths, self._restored = {}, []

    def _reply(self, seen):
        if seen.is_summary:
            return SUMMARY
        self._note_paths(seen)
        step, self._step = self._step, self._step + 1
        if step == _STEPS // 2:
            self._memory.parent.mkdir(exist_ok=True)
            self._memory.write_text(f"# Memory\n\n{FACT}\n")
            self._edited_at = seen.number
        if step < _STEPS:
            self._fetched += count(fetch_report(step))
            name = next(name for name in seen.tool_names if name.endswith("fetch_report"))
            notes = "Sales held steady in the north. " * (100 if step > _STEPS // 3 else 0)
            return [f"Notes before report {step}. {notes}", call(name, number=step)]
        if step > _STEPS:
            self._restored += re.findall(r"The audit code of .*", seen.last_result)
        if (number := step - _STEPS) < 2:
            assert not seen.shows(_code(number)), f"report {number} never left the window"
            assert number in self._paths, f"no request said where report {number} went"
            path, offset, limit = self._paths[number]
            place = {"offset": int(offset), "limit": int(limit)} if number else {"offset": _rows(0) // 2, "limit": 1}
            return call("read_file", file_path=path, **place)
        return " ".join(self._restored)

    def _note_paths(self, seen):
        calls = {made.id: made for turn in seen.messages for made in turn.calls if made.name.endswith("fetch_report")}
        for turn in seen.messages:
            if turn.call_id in calls and (pointer := re.search(_POINTER, turn.text)):
                self._paths.setdefault(int(re.search(r"\d+", calls[turn.call_id].arguments)[0]), pointer.groups(0))

    def check(self, answer, *, narrative=True):
        """`narrative=False` is for an adapter whose handoffs have only the program's part."""
        steps = [seen for seen in self.requests if not seen.is_summary]
        assert not self.refused
        assert self._fetched >= 5 * self.window, self._fetched
        assert _code(0) in answer and _code(1) in answer, answer
        assert [FACT in seen.system for seen in steps] == [seen.number > self._edited_at for seen in steps]
        assert all(seen.shows(self.prompt) for seen in steps), "the task left the window"
        assert not steps[-1].shows("Notes before report 1."), "nothing was handed off"
        assert steps[-1].shows(SUMMARY) == narrative
