from dataclasses import dataclass
from datetime import date
from functools import partial, wraps
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from holdall.errors import InvalidInput, ToolError
from holdall.tools import tool


def report(company: str, year: int = 2026, form: Literal["short", "long"] = "short") -> str:
    """Fetch a report.

    Args:
        company: Its name.
    """
    return f"{company} {year} {form}"


def run(made, arguments):
    return made.function(**made.arguments(arguments))


def test_the_spec_comes_from_hints_and_docstring():
    spec = tool(report).spec
    assert (spec.name, spec.description) == ("report", "Fetch a report.")
    assert spec.parameters == {
        "type": "object",
        "required": ["company"],
        "properties": {
            "company": {"type": "string", "description": "Its name."},
            "year": {"type": "integer", "default": 2026},
            "form": {"type": "string", "enum": ["short", "long"], "default": "short"},
        },
    }


def test_arguments_become_the_hinted_types():
    class Trip(BaseModel):
        title: str
        day: date

    def book(trip: Trip, seats: Annotated[int, Field(gt=0, description="How many.")]):
        return trip.day, seats

    made = tool(book)
    assert run(made, '{"trip": {"title": "x", "day": "2026-02-01"}, "seats": "2"}') == (date(2026, 2, 1), 2)
    assert "title" in made.spec.parameters["$defs"]["Trip"]["properties"]
    assert made.spec.parameters["properties"]["seats"]["description"] == "How many."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('{"company": ', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('["a"]', "must be a JSON object"),
        ("{}", "company: Field required"),
        ('{"company": "a", "year": "soon"}', "year: "),
        ('{"company": "a", "append": true}', "append: .* takes: company, year, form"),
    ],
    ids=["cut", "deep", "list", "missing", "type", "unknown"],
)
def test_bad_arguments_tell_the_model_what_to_do(arguments, message):
    with pytest.raises(ToolError, match=message):
        tool(report).arguments(arguments)


@pytest.mark.parametrize("arguments", ["", " ", "null", "{}"])
def test_no_arguments_in_any_spelling(arguments):
    assert run(tool(lambda: "now", name="clock"), arguments) == "now"


def test_any_parameter_name_and_open_keywords():
    def query(schema: str, json: int, _hidden: bool = False, **more):
        return schema, json, more

    assert run(tool(query), '{"schema": "s", "json": 1, "other": 2}') == ("s", 1, {"other": 2})


def test_methods_partials_wrappers_and_objects():
    @dataclass
    class Counter:
        step: int

        def __call__(self, start: "int"):
            return start + self.step

    @wraps(report)
    def logged(*args, **kwargs):
        return report(*args, **kwargs)

    assert run(tool(Counter(2)), '{"start": "1"}') == 3
    assert run(tool(Counter(5).__call__), '{"start": 1}') == 6
    assert run(tool(logged), '{"company": "a"}') == "a 2026 short"
    fixed = tool(partial(report, year=1999))
    assert run(fixed, '{"company": "a"}') == "a 1999 short"
    assert "year" not in fixed.spec.parameters["properties"]


def test_the_return_type_need_not_be_importable():
    def load(day: "date") -> "DataFrame":  # noqa: F821
        return day

    assert run(tool(load), '{"day": "2026-02-01"}') == date(2026, 2, 1)


def test_options_leave_the_original_alone():
    first = tool(read_only=True)(report)
    second = tool(first, name="filing", description="Other.", keep=True)
    assert (second.name, second.spec.description, second.read_only, second.keep) == ("filing", "Other.", True, True)
    assert (first.name, first.keep) == ("report", False)


def test_unusable_functions_are_refused_at_once():
    def unknown(value: "Missing"): ...  # noqa: F821
    def opaque(value: partial): ...
    def positional(value, /): ...

    for function in (unknown, opaque, positional, lambda: None):
        with pytest.raises(InvalidInput, match=function.__name__):
            tool(function)
