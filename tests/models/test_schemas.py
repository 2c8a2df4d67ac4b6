"""Tool schemas, as each provider is sent them."""

import json
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from holdall.models import resolve, to_params
from holdall.request import ToolSpec
from tests.support.provider_requests import ask

WORD = {"type": "string"}
NUMBER = {"type": "integer"}


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Cup(BaseModel):
    kind: Literal["cup"]
    size: Size = Field(description="How large.")


class Pot(BaseModel):
    kind: Literal["pot"]


class Order(BaseModel):
    cups: list[Cup]
    vessel: Cup | Pot = Field(discriminator="kind")


class Tree(BaseModel):
    label: str
    children: list["Tree"]


@pytest.fixture
def sent(kind, serve):
    provider = serve()

    def declared(schema):
        before = json.dumps(schema)
        resolve(f"{kind}:m").complete(ask(tools=(ToolSpec("find", "", schema),)))
        assert json.dumps(schema) == before
        return provider.requests[-1].tools[0]["parameters"]

    return declared


def test_a_choice_at_the_top_and_an_array_without_items_are_repaired(sent):
    pair = {"type": "array", "prefixItems": [{}, {}], "default": {"type": "array"}}
    schema = {
        "$defs": {"ById": {"properties": {"key": NUMBER}}},
        "properties": {"pair": pair},
        "oneOf": [{"properties": {"key": WORD}}, {"$ref": "#/$defs/ById"}, {"required": ["pair"]}, True],
    }
    properties = {"key": {"anyOf": [WORD, NUMBER]}, "pair": {**pair, "items": {}}}
    assert sent(schema) == {"type": "object", "properties": properties}


def test_null_in_place_of_a_keywords_value_is_passed_over(sent):
    assert sent({"anyOf": None, "properties": None}) == {"type": "object", "properties": {}}


def test_models_and_enums_are_written_out(sent, kind):
    properties = sent(Order.model_json_schema())["properties"]
    size = properties["cups"]["items"]["properties"]["size"]
    assert (size["enum"], size["description"]) == (["small", "large"], "How large.")
    assert "$ref" not in str(properties)
    if kind == "ollama":  # it drops `oneOf` and `const` too
        assert [choice["properties"]["kind"]["enum"] for choice in properties["vessel"]["anyOf"]] == [["cup"], ["pot"]]


def test_a_type_that_holds_itself_ends(sent):
    schema = sent(Tree.model_json_schema())
    child = schema["properties"]["children"]["items"]
    assert child["properties"]["label"]["type"] == "string"
    assert child["properties"]["children"]["items"] == {"type": "object", "description": "Same shape as Tree."}


@pytest.mark.parametrize("kind", ["ollama"])
def test_odd_references(sent):
    schema = {
        "definitions": {"a/b": WORD},
        "properties": {
            "$ref": NUMBER,
            "escaped": {"allOf": [{"$ref": "#/definitions/a~1b"}]},
            "sibling": {"$ref": "#/properties/$ref"},
            "nowhere": {"$ref": "https://example.com/a.json", "description": "Any."},
        },
    }
    expected = {"$ref": NUMBER, "escaped": WORD, "sibling": NUMBER, "nowhere": {"description": "Any."}}
    assert sent(schema)["properties"] == expected


@pytest.mark.parametrize("kind", ["ollama"])
def test_references_that_double_at_each_level_stay_small(sent):
    def pair(level):
        return {"properties": {side: {"$ref": f"#/$defs/{level + 1}"} for side in "ab"}}

    schema = {**pair(0), "$defs": {str(level): pair(level) for level in range(1, 60)}}
    assert len(json.dumps(sent(schema))) < 40_000


@pytest.mark.parametrize("model", ["openai:m", "openai-chat:m", "anthropic:m"])
def test_the_providers_that_follow_references_get_them(model):
    params = to_params(ask(tools=(ToolSpec("order", "", Order.model_json_schema()),)), model)
    assert "#/$defs/Cup" in str(params["tools"])
