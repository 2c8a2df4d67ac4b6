import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall.errors import InvalidInput
from holdall.formats import anthropic, responses
from holdall.formats.recorded import dump_conversation, read_conversations
from holdall.models import to_params
from holdall.request import Request

CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"key": "k"}'}}
OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Line\u2028break, é", "name": "ann"},
    {"role": "assistant", "content": "So.", "tool_calls": [CALL]},
    {"role": "tool", "content": "ok", "tool_call_id": "c1"},
]
MARK = {"cache_control": {"type": "ephemeral"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}
USE = {"type": "tool_use", "id": "c1", "name": "look", "input": {"key": "k"}}
THOUGHT = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief.", **MARK}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "See", **MARK}, IMAGE | MARK]},
        {"role": "assistant", "content": [THOUGHT, USE | MARK, USE | {"id": "c2"}], "model": "claude"},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": [IMAGE], "is_error": False, **MARK},
                {"type": "tool_result", "tool_use_id": "c2", "content": "No.", "is_error": True},
                {"type": "text", "text": "And then?"},
            ],
        },
    ],
}


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff\n" + text.replace("\n", "\r\n\r\n") + "  "], ids=["clean", "windows"]
)
@pytest.mark.parametrize(
    ("text", "count"),
    [
        (json.dumps(OPENAI, indent=2), 1),
        (json.dumps({"model": "m", "messages": OPENAI}), 1),
        (lines(OPENAI), 1),
        (lines([OPENAI, {"messages": OPENAI}]), 2),
        (json.dumps([OPENAI, {"messages": OPENAI}, OPENAI]), 3),
    ],
    ids=["list", "body", "message-lines", "conversation-lines", "lists"],
)
def test_every_layout_gives_the_same_conversation(text, count, save):
    assert [dump_conversation(messages) for messages in read_conversations(save(text))] == [OPENAI] * count


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (" \n", "empty"),
        ('[\n{"role": "user",\n"content": oops}]', "Line 3, column 12"),
        (lines(OPENAI) + '\n{"role": "robot"}', "Line 6: A message is"),
        (lines([OPENAI, [OPENAI[0], 5]]), "Line 2, message 2"),
        (json.dumps([OPENAI, [{"role": "user", "content": 5}]]), "conversation 2, message 1"),
        (json.dumps({"input": [{"type": "function_call"}]}), "Line 1, input item 1: This is not an item"),
        (lines([{"type": "session_meta", "payload": {}}]), "Line 1: Expected messages"),
        ('{"chat": []}', "Line 1: Expected messages"),
        ('[{"role": "assistant", "tool_calls": 5}]', "tool_calls"),
        ('[{"role": "assistant", "content": [{"type": "tool_use"}]}]', "message 1: A tool_use block"),
        ("[" * 300 + "]" * 300, "nested more than 200"),
        ("[" * 100_000, "nested more than 200"),
    ],
    ids=range(12),
)
def test_a_bad_file_says_where(text, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        read_conversations(text)


def test_an_anthropic_conversation_comes_back_exactly_from_the_history(ws):
    [messages] = read_conversations(json.dumps(ANTHROPIC))
    assert [message.role for message in messages] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert messages[4].is_error and messages[3].media[0].data.startswith(b"\x89PNG")
    ws.session("s").extend(messages)
    assert dump_conversation(ws.session("s").messages(), "anthropic") == ANTHROPIC


def test_imported_markers_do_not_reach_other_formats_or_requests():
    [messages] = read_conversations(json.dumps(ANTHROPIC))
    exported = dump_conversation(messages, "openai")
    assert exported[2] == {"role": "assistant", "content": None, "tool_calls": [CALL, CALL | {"id": "c2"}]}
    assert "cache_control" not in str(exported)
    params = to_params(Request((), tuple(messages)), "anthropic:m")
    assert str(params).count("cache_control") == 2 and params["messages"][1]["content"][0] == THOUGHT


def test_openai_converts_to_anthropic():
    dumped = dump_conversation(read_conversations(json.dumps(OPENAI))[0], "anthropic")
    assert dumped["system"] == "Be brief."
    assert dumped["messages"][1:] == [
        {"role": "assistant", "content": [{"type": "text", "text": "So."}, USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}]},
    ]


texts = st.builds(
    lambda text, extra: {"type": "text", "text": text, **extra},
    st.text(max_size=3),
    st.sampled_from([{}, MARK, {"citations": [1]}]),
)
others = st.sampled_from([IMAGE, USE, THOUGHT, {"type": "document", "source": {"type": "file", "file_id": "f"}}])
contents = st.text(max_size=3) | st.lists(texts | others, max_size=3)
results = st.fixed_dictionaries(
    {"type": st.just("tool_result"), "tool_use_id": st.just("c1")},
    optional={"content": contents | st.none(), "is_error": st.booleans()},
)
turns = st.fixed_dictionaries(
    {"role": st.just("user"), "content": contents | st.lists(texts | others | results, max_size=4)},
    optional={"id": st.just("m1")},
) | st.fixed_dictionaries({"role": st.just("assistant"), "content": contents})


@given(st.lists(turns, max_size=5))
def test_any_anthropic_turns_come_back_exactly(conversation):
    assert anthropic.dump(anthropic.parse(conversation)) == conversation


def test_a_cited_sentence_is_read_as_written_and_exported_as_it_came(ws):
    cited = {"type": "text", "text": "80 degrees", "citations": [{"cited_text": "80"}]}
    blocks = [{"type": "text", "text": "Brew at "}, cited, {"type": "text", "text": "."}]
    turns = [{"role": "assistant", "content": blocks}]
    ws.session("s").extend(read_conversations(json.dumps(turns))[0])
    [stored] = ws.session("s").messages()
    assert stored.text == "Brew at 80 degrees."
    assert dump_conversation([stored], "anthropic") == turns


ITEMS = [
    {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"},
    {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c1", "output": {"rows": 3}},
    {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c2", "name": "apply_patch", "input": "*** Begin"},
    {"type": "custom_tool_call_output", "call_id": "c2", "output": [{"type": "input_text", "text": "Patched."}]},
    {"type": "web_search_call", "id": "ws_1", "status": "completed"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done.", "annotations": []}]},
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ITEMS),
        lines(ITEMS),
        json.dumps({"model": "m", "input": ITEMS}),
        json.dumps([{"input": "Hi", "output": ITEMS[1:]}]),
    ],
    ids=["list", "lines", "body", "body-and-response"],
)
def test_the_responses_format_is_read(text):
    [messages] = read_conversations(text)
    assert [(message.role, message.text) for message in messages] == [
        ("user", "Hi"),
        ("assistant", ""),
        ("tool", '{"rows": 3}'),
        ("assistant", ""),
        ("tool", "Patched."),
        ("assistant", "Done."),
    ]
    assert [(call.name, call.arguments) for call in messages[3].calls] == [("apply_patch", '{"input": "*** Begin"}')]


def test_a_responses_body_has_its_instructions():
    [messages] = read_conversations(json.dumps({"instructions": "Be brief.", "input": "Hi"}))
    assert dump_conversation(messages) == [OPENAI[0], {"role": "user", "content": "Hi"}]


def test_responses_text_parts_are_text_among_chat_messages_too(ws):
    ws.session("s").extend(ITEMS[:1])
    assert next(ws.session("s").messages()).text == "Hi"
    assert dump_conversation(ws.session("s").messages()) == ITEMS[:1]


@pytest.mark.parametrize(
    ("turn", "own_format"),
    [
        ({"role": "user", "content": [{"type": "hologram", "says": "Green tea"}]}, "openai"),
        ({"role": "user", "content": [{"text": "Green tea"}]}, "openai"),
        ({"role": "user", "parts": [{"type": "text", "text": "Green tea"}]}, "openai"),
        ({"role": "assistant", "content": None, "refusal": "Green tea"}, "openai"),
        ({"role": "user", "content": [{"type": "document", "source": {"data": "Green tea"}}]}, "anthropic"),
        ({"role": "user", "content": [{"type": "input_file", "file_id": "Green tea"}]}, None),
        ({"role": "assistant", "content": [{"type": "output_text", "text": ""}, {"say": "Green tea"}]}, None),
    ],
)
def test_content_that_is_not_understood_is_never_blank(turn, own_format, ws):
    ws.session("s").extend(read_conversations(json.dumps([turn]))[0])
    messages = list(ws.session("s").messages())
    assert "Green tea" in messages[0].text
    for model in ("openai:m", "openai-chat:m", "anthropic:m", "gemini:m"):
        assert str(to_params(Request((), tuple(messages)), model)).count("Green tea") == 1
    for format in ("openai", "anthropic"):
        assert "Green tea" in str(dump_conversation(messages, format))
    if own_format:
        assert dump_conversation(messages, own_format) == [turn]


def test_responses_items_come_back():
    image = {"type": "input_image", "image_url": "data:image/png;base64,iVBORw0KGgo=", "detail": "auto"}
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "See"}, image]},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "ok"},
    ]
    messages = responses.parse(items)
    assert [message.role for message in messages] == ["user", "assistant", "tool"]
    assert [item for message in messages for item in responses.dump(message)] == items


WORDS = "role content type text input output call_id name arguments user assistant message input_text function_call"
words = st.sampled_from([*WORDS.split(), "custom_tool_call", "function_call_output", "citations", "next", "image_url"])
junk = st.recursive(
    words | st.sampled_from([None, 1, True, ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


@given(st.sampled_from([ITEMS, OPENAI, ANTHROPIC["messages"]]), st.data())
def test_a_damaged_conversation_is_read_or_refused_with_a_reason(sound, data):
    turns = json.loads(json.dumps(sound))
    turn = data.draw(st.sampled_from(turns))
    holders = [turn, *(turn["content"] if isinstance(turn.get("content"), list) else ())]
    data.draw(st.sampled_from(holders))[data.draw(words)] = data.draw(junk)
    try:
        [messages] = read_conversations(json.dumps(turns))
    except InvalidInput as error:
        assert str(error).startswith("Line 1")
    else:
        assert dump_conversation(messages, "openai") and dump_conversation(messages, "anthropic")
        assert to_params(Request((), tuple(messages)), "openai:m")["input"]


@pytest.mark.parametrize(
    "value",
    [
        {"custom_id": "1", "method": "POST", "url": "/v1/responses", "body": {"input": "Hi"}},
        {"custom_id": "1", "response": {"body": {"output": [{"role": "assistant", "content": "Hi"}]}}},
        {"metadata": {}, "items": [{"type": "message", "role": "user", "content": "Hi"}]},
        {"input": [{"id": "msg_1"}, {"role": "user", "content": "Hi"}]},
        {"output": [{"type": "mcp_call", "id": "mcp_1", "name": "greet", "output": "Hi"}]},
    ],
)
def test_responses_bodies_in_their_wrappers_and_a_reply_that_is_only_a_hosted_call(value):
    (messages,) = read_conversations(json.dumps(value))
    assert "Hi" in messages[-1].text and all(message.text for message in messages)
