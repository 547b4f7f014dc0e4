"""Tool calls that a model wrote into its answer, as local models do, and that nothing has run."""

import json
import re
from collections.abc import Collection
from typing import NamedTuple

from claude_flow.agentic_flow.events import RequestedCall

NOT_MADE = (
    "You wrote a tool call as text, so it did not run. Make the call itself, with valid JSON "
    "arguments, or give your final answer without it."
)

_DECODER = json.JSONDecoder(strict=False)
_START = re.compile(r'\{\s*"(?:name|type|tool|function|arguments|parameters)"')
_WRAPPING = re.compile(r"```\w*|</?(?:tool_calls?|tools|function_call)>|\[TOOL_CALLS\]|[\[\],;\s]")
_LONGEST_SEARCHED, _MOST_CALLS = 1_000_000, 50


class Written(NamedTuple):
    calls: list[RequestedCall]
    """Those that the answer ends with, which leave no doubt about what was meant."""
    is_attempted: bool
    """Whether it holds anything like a call."""


def find(answer: str, tools: Collection[str]) -> Written:
    text, names = answer[-_LONGEST_SEARCHED:], "|".join(map(re.escape, tools))
    attempt = (
        rf'<tool_call>|\[TOOL_CALLS\]|<function=(?:{names})\b|<invoke name="(?:{names})"'
        rf'|"(?:name|tool)"\s*:\s*"(?:{names})"\s*,\s*"(?:arguments|parameters|args|input)"'
        rf"|(?:\A|```\w*)\s*\[?(?:{names})\((?:\w+=|\)|['\"])"
    )
    calls, position = list[RequestedCall](), 0
    for _ in range(_MOST_CALLS):
        if not (found := _START.search(text, position)):
            break
        if _WRAPPING.sub("", text[position : found.start()]):
            calls.clear()  # Words came after those, so they may have been only an example.
        try:
            value, position = _DECODER.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            position = found.end()
            continue
        call = _as_call(value, tools)
        calls = [*calls, call] if call else []
    is_attempted = bool(calls or re.search(attempt, text))
    return Written([] if _WRAPPING.sub("", text[position:]) else calls, is_attempted)


def _as_call(value: dict[str, object], tools: Collection[str]) -> RequestedCall | None:
    inner = value.get("function")
    value = inner if isinstance(inner, dict) else value
    name, arguments = value.get("name"), value.get("arguments", value.get("parameters"))
    if not (isinstance(name, str) and name in tools and isinstance(arguments, dict | str)):
        return None
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return RequestedCall(name=name, arguments=text)
