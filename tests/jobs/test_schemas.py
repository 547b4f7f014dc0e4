"""What a provider is sent never rejects an answer that the caller's schema accepts."""

import json
from pathlib import Path
from typing import Literal

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, create_model

from claude_flow.agentic_flow import schemas
from claude_flow.testing import Response
from tests.support import PROVIDERS
from tests.workspace.projects import save

NAMES = st.sampled_from(["a", "b", "x1"])
SCALARS = st.sampled_from([None, True, 0, 1, 2.5, "", "a"])
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(NAMES, v), max_leaves=4
)
TYPES = st.sampled_from(["object", "object", "array", "string", "integer", ["object", "null"]])


def keywords(inner):
    some = st.lists(inner, min_size=1, max_size=2)
    optional = {
        "type": TYPES,
        "properties": st.dictionaries(NAMES, inner),
        "patternProperties": st.fixed_dictionaries({"^x": inner}),
        "required": st.lists(NAMES, unique=True, max_size=1),
        "const": SCALARS,
        "$ref": st.just("#/$defs/any"),
    }
    optional |= dict.fromkeys(["additionalProperties", "items"], inner)
    optional |= dict.fromkeys(["oneOf", "allOf", "prefixItems"], some)
    return st.fixed_dictionaries({}, optional=optional)


@settings(max_examples=150)
@given(
    keywords(st.recursive(st.booleans() | keywords(st.booleans()), keywords, max_leaves=3)),
    st.lists(VALUES),
)
def test_what_is_sent_accepts_all_that_the_schema_does(schema, values):
    schema |= {"$defs": {"any": {"type": ["object", "array", "string", "number"]}}}
    accepted = list(
        filter(jsonschema.Draft202012Validator(schema).is_valid, [*values, {}, {"x1": 1}])
    )
    for provider in PROVIDERS:
        sent, _ = schemas.for_answer(schema, provider, is_python_type=False) or ({}, False)
        assert all(map(jsonschema.Draft202012Validator(sent).is_valid, accepted)), sent


@pytest.fixture
def with_schema(model, cli):
    def go(schema, *flags, code=0, **others):
        files = {
            f"schemas/{name}.json": json.dumps(each)
            for name, each in (others | {"main": schema}).items()
        }
        save(Path.cwd(), files)
        return cli(
            "agent", "run", "fixer", "Go", "--schema", "schemas/main.json", *flags, code=code
        )

    return go


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def test_a_root_reference_is_followed_and_a_constant_is_an_enum(with_schema, model):
    model.script({"kind": "a"})
    schema = {"$ref": "#/$defs/it", "$defs": {"it": closed(kind={"type": "string", "const": "a"})}}
    for provider in ("anthropic", "gemini"):
        with_schema(schema, "--provider", provider)
    claude, gemini = (request.body for request in model.requests)
    plain = closed(kind={"type": "string", "enum": ["a"]})
    assert claude["output_config"]["format"]["schema"] == plain
    assert gemini["generationConfig"]["responseJsonSchema"] == plain


@pytest.mark.parametrize(("count", "field"), [(17, (int | None, ...)), (25, (int, 0))])
def test_past_anthropics_limits_a_schema_is_only_validated_here(model, run, count, field):
    for size in (count - 1, count):
        model.script(dict.fromkeys((f"f{n}" for n in range(size)), 1))
        assert run(
            output_type=create_model("Wide", **{f"f{n}": field for n in range(size)})
        ).success
    assert ["output_config" in request.body for request in model.requests] == [True, False]


def test_a_schema_that_the_provider_refuses_is_sent_again_unenforced(model, run):
    model.script(Response("Schema is too complex for compilation.", 400), {"x": 1})
    assert run(output_type=create_model("Point", x=int)).parsed.x == 1
    assert ["output_config" in request.body for request in model.requests] == [True, False]


@pytest.mark.parametrize("base", [{}, {"$id": "https://schemas.test/main.json"}])
def test_files_beside_the_schema_resolve_and_reach_the_model(with_schema, model, base):
    model.script({"home": {"city": "Łódź 1"}}, {"home": {"city": "Łódź"}})
    address = closed(city={"type": "string", "pattern": r"^\p{L}+$"})
    with_schema(base | closed(home={"$ref": "address.json"}), "--attempts", 2, address=address)
    first, second = model.requests
    assert ("city" in first.system, str(Path.cwd()) in first.system) == (True, False)
    assert "city" in json.dumps(first.body["output_config"])
    assert "$.home.city" in second.prompt


@pytest.mark.parametrize(
    "part",
    [{"$ref": "missing.json"}, {"$ref": "https://schemas.test/a.json"}, {"$ref": "#/nowhere"},
     {"$ref": "../../outside.json"}, {"pattern": "("}, {"type": "thing"}],
)  # fmt: skip
def test_a_schema_that_cannot_be_used_costs_nothing(with_schema, model, project, part):
    save(project.parent, {"outside.json": "{}"})
    assert "not a usable JSON Schema" in with_schema(closed(a=part), code=2).stderr
    assert model.requests == []


class Address(BaseModel):
    kind: Literal["home"]


def test_ollama_is_shown_the_whole_type_of_a_tools_parameter(model, run):
    def ship(to: Address) -> None:
        """Ships."""

    run(provider="ollama", tools=[ship])
    [tool] = model.requests[0].body["tools"]
    assert tool["function"]["parameters"]["properties"]["to"]["properties"]["kind"]["enum"] == [
        "home"
    ]
