import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from holdall.errors import InvalidInput
from holdall.plans import Input, Phase, Plan, Step, load_plan

STEP = (
    '{"step": "check_order", "requires": [{"type": "artefact", "id": "order_12", "max_tokens": 1500}, '
    '{"type": "tool_result", "id": "stock_lookup", "freshness": "current"}, '
    '{"type": "policy", "id": "returns_v2", "pinned": true}], "excludes": ["chat_history_older_than_phase"]}'
)
CHECK = Step(
    step="check_order",
    requires=[
        Input(type="artefact", id="order_12", max_tokens=1500),
        Input(type="tool_result", id="stock_lookup", freshness="current"),
        Input(type="policy", id="returns_v2", pinned=True),
    ],
    excludes=["chat_history_older_than_phase"],
)
LOOSE = """
---
Steps:
  Step: check_order   # one step needs no list
  Requires:
    - {Type: Artifact, id: order_12, max-tokens: "1500"}
    - {type: tool-result, id: stock_lookup, freshness: Current, arguments: }
    - type: policy
      id: returns_v2
      pinned: yes

  excludes: chat_history_older_than_phase
---
"""


@pytest.fixture
def load(tmp_path):
    def saved(text):
        (path := tmp_path / "plan.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_plan(path)

    return saved


@pytest.mark.parametrize(
    "text",
    [
        STEP,
        f"[{STEP},]",
        f'{{"phases": [{{"phase": "p", "steps": [{STEP}]}}]}}',
        f"- phase: p\n  steps:\n    - {STEP}",
        json.dumps(json.loads(STEP), indent="\t"),
        "\ufeff" + yaml.safe_dump(json.loads(STEP)).replace("\n", "\r\n"),
        LOOSE,
    ],
)
def test_every_spelling_gives_the_same_step(load, text):
    assert load(text).phases[0].steps == (CHECK,)


def test_text_stays_text_and_arguments_get_types(load):
    plan = load(
        "- step: 010\n  task: no\n  requires:\n"
        "    - &look {type: tool_result, id: on, freshness: 10m,\n"
        "        arguments: {n: 3, zip: 007, q: '3', land: no, b: true}}\n"
        "    - {<<: *look, freshness: 90}\n"
    )
    step = plan.phases[0].steps[0]
    assert (step.step, step.task, [need.freshness for need in step.requires]) == ("010", "no", [600, 90])
    assert step.requires[1].arguments == {"n": 3, "zip": "007", "q": "3", "land": "no", "b": True}


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            STEP.replace("max_tokens", "max_token"),
            "step check_order, requires 1: unknown key .* Did you mean max_tokens",
        ),
        (STEP.replace("older_than", "before"), "excludes 1: .* neither a path pattern nor one of chat_history"),
        (STEP.replace('"current"', '"new"'), "requires 2, freshness: 'new' is not current"),
        (STEP.replace('"pinned": true', '"freshness": "phase"'), "requires 3: freshness is only for"),
        (STEP.replace('"pinned": true', '"pinned": true, "pinned": false'), "line 1: pinned is given twice"),
        (STEP.replace("1500", "0"), "max_tokens: .* greater than 0"),
        ("step: a\nrequires: [{type: search}]", "needs a query"),
        ("step: a\nrequires: [order_12]", "step a, requires 1: .* type and id"),
        ("- step: a\n- step: A", "'a' names 2 steps"),
        ("step: ../a", "is no name"),
        ("step: a\ntask: Check: the order", "line 2: .* quote"),
        ("step: a\nexcludes: [*.md]", "line 2: .* quote"),
        ("step: a\nexcludes: [secret\\*]", "step a, excludes 1: .* Windows path"),
        ("step: a\nproduces: ../x", "step a, produces.*: .* leads out"),
        ("step: a\n---\nstep: b", "line 3: a second document"),
        ("phase: p\nsteps: []", "phase p, steps: .* at least 1"),
        ("", "holds no phases and no steps"),
        ("step: &a [*a]", "names no anchor"),
        pytest.param(BOMB, "too large with its aliases", id="aliases"),
        pytest.param("[" * 100_000, "nest", id="nesting"),
        pytest.param(" " * 5_000_001, "over 5,000,000 bytes", id="size"),
        ("step: a".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_place(load, text, message):
    with pytest.raises(InvalidInput, match=f"plan.yaml.*{message}"):
        load(text)


def test_python_objects():
    plan = Plan(phases=[Phase(phase="p", steps=[CHECK])])
    assert load_plan(plan) is plan
    assert load_plan([plan.phases[0]]) == load_plan(plan.model_dump()) == plan
    assert load_plan([CHECK]).phases[0].steps == (CHECK,)


KEYS = st.sampled_from(["phases", "phase", "steps", "step", "requires", "type", "id", "excludes", "freshness", "x"])
VALUES = st.none() | st.integers() | st.sampled_from(["a", "plan", "tool_result", "*", ""])


@given(st.recursive(VALUES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3)))
def test_any_data_is_a_plan_or_a_clear_error(data):
    try:
        plan = load_plan([data])
    except InvalidInput as error:
        assert str(error).startswith("The plan: ")
    else:
        assert load_plan(plan.model_dump()) == plan
