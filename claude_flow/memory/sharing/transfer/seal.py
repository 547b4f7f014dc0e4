"""The header of an export, and the digest that shows when a line has been edited by hand."""

import json
from typing import Any

from claude_flow.memory.formats.digests import digest

NAME = "claude-flow-memory"

_SEALED = {
    "lesson": ("data", "confidence"),
    "note": ("agent_id", "type", "key", "content", "metadata", "domain"),
}


def seal(line: dict[str, Any]) -> str:
    """Other tools may reorder keys, or write 1.0 as 1, and neither is an edit."""
    fields = json.loads(json.dumps([line.get(n) for n in _SEALED[line["kind"]]]), parse_int=float)
    return digest(json.dumps(fields, sort_keys=True))[:8]


def is_broken(line: dict[str, Any]) -> bool:
    return line["kind"] in _SEALED and "seal" in line and line["seal"] != seal(line)
