import json

from hypothesis import given
from hypothesis import strategies as st

from holdall import jsonc

TEXTS = st.text('ab"\\/*,:]} \n', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=4,
)
GAPS = st.sampled_from(["", " ", "\n", "\r\n\t", ' // a "comment", }\n', "/* ] */"])


def loosely(draw, value):
    """`value` with comments, odd spacing and trailing commas."""
    if isinstance(value, dict):
        entries = [f"{json.dumps(name)}{draw(GAPS)}:{loosely(draw, inner)}" for name, inner in value.items()]
    elif isinstance(value, list):
        entries = [loosely(draw, inner) for inner in value]
    else:
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    trailing = draw(st.sampled_from(["", ","])) if entries else ""
    inside = ",".join(draw(GAPS) + entry for entry in entries) + trailing + draw(GAPS)
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


@given(st.data(), st.dictionaries(TEXTS, VALUES, max_size=3), st.lists(VALUES, max_size=3), VALUES)
def test_an_insertion_is_taken_back_to_the_character(data, members, items, new):
    text = "\ufeff" + loosely(data.draw, {"members": members, "items": items})
    added = jsonc.insert(jsonc.insert(text, ["members"], new, "new"), ["items"], new)
    assert jsonc.loads(added) == {"members": {**members, "new": new}, "items": [*items, new]}
    assert jsonc.remove(jsonc.remove(added, ["items", len(items)]), ["members", "new"]) == text


@given(st.data(), st.lists(st.integers(), min_size=1, max_size=4))
def test_removing_any_item_keeps_the_others_and_all_comments(data, items):
    text = loosely(data.draw, items)
    index = data.draw(st.integers(0, len(items) - 1))
    shorter = jsonc.remove(text, [index])
    assert jsonc.loads(shorter) == items[:index] + items[index + 1 :]
    assert shorter.count("comment") == text.count("comment")
