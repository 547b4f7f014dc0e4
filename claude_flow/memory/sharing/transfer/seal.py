"""The header of an export, and the digest that shows when a line has been edited by hand."""

from typing import Any

from claude_flow.memory.formats.digests import digest, sorted_json

NAME = "claude-flow-memory"

_SEALED = {
    "lesson": ("data", "confidence"),
    "note": ("agent_id", "type", "key", "content", "metadata", "domain"),
}


def seal(line: dict[str, Any]) -> str:
    """Other tools may reorder keys, or write 1.0 as 1, and neither is an edit."""
    fields = [_with_floats(line.get(name)) for name in _SEALED[line["kind"]]]
    return digest(sorted_json(fields))[:8]


def is_broken(line: dict[str, Any]) -> bool:
    return line["kind"] in _SEALED and "seal" in line and line["seal"] != seal(line)


def _with_floats(value: object) -> object:
    if isinstance(value, dict):
        return {name: _with_floats(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_floats(each) for each in value]
    return float(str(value)) if type(value) is int else value  # `float` alone can overflow.
