"""The type that an answer must have: its schema for the model, and its parser."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from claude_flow._model import explain
from claude_flow.agentic_flow.request import OutputSchema
from claude_flow.errors import AgentError, InvalidInputError

_KEPT_KEYWORDS = ("type", "enum", "const", "description")
_KEPT_FORMATS = ("date", "date-time", "time", "duration", "email", "uuid")
_DEEPEST = 10  # Providers enforce nothing deeper, and a recursive type has no bottom.
_MOST_PROBLEMS, _LONGEST_PROBLEM = 5, 300


@dataclass(frozen=True)
class JsonSchema:
    """An `output_type` for the CLI's `--schema`."""

    schema: dict[str, Any]


@dataclass(frozen=True)
class OutputShape:
    schema: dict[str, Any]
    parse: Callable[[str], Any]
    """Raises `AgentError`, with a message that tells the model what to put right."""

    def for_request(self, *, enforce: bool) -> OutputSchema:
        try:
            strict = _strict(self.schema, self.schema, 0)
        except LookupError:
            strict = None
        is_object = strict is not None and strict.get("type") == "object"
        return {"schema": self.schema, "strict": strict if is_object else None, "enforce": enforce}


def shape_of(output_type: Any) -> OutputShape:
    if isinstance(output_type, JsonSchema):
        return _of_json_schema(output_type.schema)
    try:
        adapter = TypeAdapter[Any](output_type)
        schema = adapter.json_schema()
    except (PydanticUserError, NameError, TypeError) as error:
        raise InvalidInputError(f"output_type: {str(error).splitlines()[0]}") from None

    def parse(answer: str) -> Any:
        try:
            return adapter.validate_json(answer)
        except ValidationError as error:
            raise _mismatch(explain(error)) from None
        except Exception as error:  # From the caller's own validator.
            raise AgentError(f"output_type raised {error!r}", "verifier_error") from error

    return OutputShape(schema, parse)


def _of_json_schema(schema: dict[str, Any]) -> OutputShape:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InvalidInputError(f"--schema is not a valid JSON Schema: {error.message}") from None
    validator = kind(schema, registry=Registry())  # An empty one, so that no `$ref` is fetched.

    def parse(answer: str) -> Any:
        value = json.loads(answer)
        try:
            errors = list(islice(validator.iter_errors(value), _MOST_PROBLEMS))
        except Unresolvable as error:
            raise AgentError(f"--schema refers outside itself: {error}", "verifier_error") from None
        if errors:
            raise _mismatch(
                "; ".join(f"{e.json_path}: {e.message[:_LONGEST_PROBLEM]}" for e in errors)
            )
        return value

    return OutputShape(schema, parse)


def _mismatch(problems: str) -> AgentError:
    return AgentError(f"The answer is not valid by the schema. {problems}", "invalid_output")


def _strict(node: Any, root: dict[str, Any], depth: int) -> dict[str, Any]:
    """The node with closed objects, and no references or bounds: those are checked afterwards.

    Raises `LookupError` for what cannot be said so: mappings, tuples, `Any` and recursion.
    """
    if depth > _DEEPEST or not isinstance(node, dict) or node.keys() & {"prefixItems", "allOf"}:
        raise LookupError
    if "$ref" in node:
        path = str(node["$ref"]).split("/")
        return _strict(root[path[-2]][path[-1]], root, depth + 1)
    result = {key: node[key] for key in _KEPT_KEYWORDS if key in node}
    if node.get("format") in _KEPT_FORMATS:
        result["format"] = node["format"]
    types = [node["type"]] if isinstance(node.get("type"), str) else node.get("type", [])
    if choices := node.get("anyOf") or node.get("oneOf"):
        result["anyOf"] = [_strict(each, root, depth + 1) for each in choices]
    elif not types:
        raise LookupError
    if "array" in types:
        result["items"] = _strict(node["items"], root, depth + 1)
    if "object" in types:
        if node.get("additionalProperties"):
            raise LookupError
        properties = {
            name: _strict(each, root, depth + 1) for name, each in node["properties"].items()
        }
        result |= {
            "properties": properties,
            "required": node.get("required", []),
            "additionalProperties": False,
        }
    return result
