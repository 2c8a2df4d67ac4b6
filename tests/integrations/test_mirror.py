"""The part that all framework adapters share, with OpenAI's dicts as the framework's messages."""

import tempfile
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from holdall import Policy, Workspace
from holdall.formats import openai
from holdall.integrations.frameworks.adapter import FrameworkAdapter, HostCall
from holdall.integrations.frameworks.originals import Dialect, HostMessage


class Dicts(FrameworkAdapter):
    def __init__(self, ws, **options):
        self.reads = 0
        self.dialect = Dialect("dicts", self._read, dict, openai.dump)
        super().__init__(ws, policy=Policy(summary=0, recall=False), **options)

    def _read(self, messages):
        for data in messages:
            self.reads += 1
            yield HostMessage(openai.parse(data), data.copy, data.get("id"))

    def step(self, messages, reply):
        conversation = self.conversation("monday")
        with conversation.holding():
            sent = conversation.prepare(HostCall(messages=messages, instructions="")).messages
            conversation.replied([reply])
        return sent


def contents(messages):
    return [(message["role"], message["content"]) for message in messages]


MOVES = st.tuples(
    st.sampled_from(["turn", "turn", "restart", "edit", "remove", "rewind"]), st.sampled_from("ab"), st.integers(0, 50)
)


@settings(max_examples=20)
@given(st.lists(MOVES, max_size=12))
def test_the_model_sees_the_list_whatever_was_done_to_it(moves):
    with tempfile.TemporaryDirectory() as folder:
        host, listed, ever = Dicts(Workspace(folder)), [], []
        for number, (move, word, place) in enumerate(moves):
            place = place % len(listed) if listed else 0
            if move == "restart":
                host = Dicts(Workspace(folder))
            elif move == "edit" and listed:
                listed[place] = {**listed[place], "content": word}
            elif move == "remove" and place:
                del listed[place]
            elif move == "rewind":
                del listed[place + 1 :]
            listed.append({"role": "user", "content": word, "id": f"u{number}"})
            reply = {"role": "assistant", "content": "ok", "id": f"a{number}"}
            assert contents(host.step(listed, reply)) == contents(listed)
            listed.append(reply)
            ever.append(contents(listed))
        history = contents(Workspace(folder).session("monday").export())
        assert all(Counter(version) <= Counter(history) for version in ever), "something was lost"
        assert len(history) <= sum(2 + (move == "edit") for move, _, _ in moves), "something was stored twice"


def test_a_step_reads_no_more_of_a_longer_list(ws):
    host, listed, reads = Dicts(ws, window=4_000), [], []
    for number in range(240):
        said = {"role": "tool", "tool_call_id": "call_0"} if number % 3 else {"role": "user"}
        listed.append({**said, "content": f"Line {number}. " * 20})
        calls = [{"id": "call_0", "type": "function", "function": {"name": "ls", "arguments": "{}"}}]
        reply = {"role": "assistant", "content": "ok"} | ({"tool_calls": calls} if number % 3 < 2 else {})
        host.reads = 0
        sent = host.step(listed, reply)
        listed.append(reply)
        reads.append(host.reads)
        asked = [call["id"] for message in sent for call in message.get("tool_calls", ())]
        assert asked == [message["tool_call_id"] for message in sent if message["role"] == "tool"]
        assert len(set(asked)) == len(asked)
    assert 0 < max(reads[120:]) <= max(reads[:60]) + 4 < 100
    assert ws.session("monday").export() == listed


def test_a_secret_blanked_by_hand_stays_out(ws, tmp_path):
    host, reply = Dicts(ws), {"role": "assistant", "content": "ok"}
    listed = [{"role": "user", "content": "The word is hunter2."}]
    host.step(listed, reply)
    part = tmp_path / "conversation_history/monday/0001.md"
    part.write_text(part.read_text().replace("hunter2", "gone"))
    sent = host.step([*listed, reply, {"role": "user", "content": "Thanks."}], reply)
    assert sent[0]["content"] == "The word is gone." and "hunter2" not in part.read_text()


def test_two_processes_share_the_steps_of_one_run(tmp_path):
    hosts, listed = [Dicts(Workspace(tmp_path)) for _ in range(2)], [{"role": "user", "content": "Work."}]
    for number in range(6):
        calls = [{"id": f"c{number}", "type": "function", "function": {"name": "ls", "arguments": "{}"}}]
        reply = {"role": "assistant", "content": None, "tool_calls": calls}
        assert hosts[number % 2].step(listed, reply) == listed
        listed += [reply, {"role": "tool", "tool_call_id": f"c{number}", "content": "No files."}]
    assert Workspace(tmp_path).session("monday").export() == listed[:-1]
