"""The header of an export, and the digest that shows when a line has been edited by hand."""

import json
from typing import Any

from claude_flow.memory.formats.digests import digest, sorted_json

NAME = "claude-flow-memory"

_WITH_FLOATS = json.JSONDecoder(parse_int=float).decode
_SEALED = {
    "lesson": ("data", "confidence"),
    "note": ("agent_id", "type", "key", "content", "metadata", "domain"),
}


def seal(text: str) -> str:
    """Of a line's JSON. Other tools may reorder keys, or write 1.0 as 1, and neither is an edit."""
    line = _WITH_FLOATS(text)
    return digest(sorted_json([line.get(name) for name in _SEALED[line["kind"]]]))[:8]


def is_broken(line: dict[str, Any], text: str) -> bool:
    """`line` is what `text` decodes to."""
    return line["kind"] in _SEALED and "seal" in line and line["seal"] != seal(text)
