"""Plain type hints are described and checked without Pydantic, and must come out as Pydantic has them."""

from typing import Literal, Optional

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from holdall.tools import plain

HINTS = [str, int, float, bool, int | None, Optional[str], Literal["a", "b"], list[str], list[list[int] | None]]  # noqa: UP045
scalars = st.sampled_from(["a", "c", "1", 0, 1, 1.0, 1.5, True, None, {}])


@pytest.mark.parametrize("hint", HINTS, ids=str)
def test_the_schema_is_pydantics(hint):
    assert plain.schema(hint) == TypeAdapter(hint).json_schema()


@pytest.mark.parametrize(
    "hint", [list, dict[str, int], int | str, Literal[1, 2], Literal["a"], bytes, list[bytes]], ids=str
)
def test_other_hints_are_left_to_pydantic(hint):
    assert plain.schema(hint) is None


@given(st.recursive(scalars, st.lists, max_leaves=3))
def test_a_value_that_matches_is_one_that_pydantic_leaves_as_it_is(value):
    for hint in HINTS:
        if plain.matches(value, hint):
            assert repr(TypeAdapter(hint).validate_python(value)) == repr(value)
