"""Finding the JSON in an answer. Models wrap it in a fence, or say a sentence beside it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from claude_flow.errors import AgentError

_DECODER = json.JSONDecoder(parse_constant=int)  # `int` refuses NaN and Infinity.
_FENCE = re.compile(r"```[\w-]*[ \t]*\r?\n(.*?)```", re.DOTALL)
_OPENING = re.compile(r"[\[{]")
_BRACKETS_IN_PROSE = re.compile(r'\{[^\[\]{}"]*\}|\[[^\[\]{}"]*\]')
_CITATION = re.compile(r"(?<=\w)\[\d*\]|(?<=\w )\[\d+\]")
_MOST_BRACKETS = 100
_NOT_JSON = (ValueError, RecursionError)


def as_json(answer: str) -> str:
    """The text of the answer's one JSON value. Raises if it has none, or several that differ."""
    try:
        _DECODER.decode(answer)
        return answer
    except _NOT_JSON as error:
        problem = str(error)

    found = list(_fenced(answer))
    try:
        found += _bare(_FENCE.sub("", answer) if found else answer, strict=not found)
    except _NOT_JSON as error:
        problem = str(error)
    if not found:
        raise AgentError(f"The answer is not valid JSON: {problem}.", "invalid_output")
    if len({json.dumps(json.loads(text), sort_keys=True) for text in found}) > 1:
        raise AgentError("The answer holds more than one JSON value.", "invalid_output")
    return found[0]


def _fenced(answer: str) -> Iterator[str]:
    for block in islice(_FENCE.finditer(answer), _MOST_BRACKETS):
        with suppress(*_NOT_JSON):
            _DECODER.decode(block[1])
            yield block[1].strip()


def _bare(text: str, *, strict: bool) -> list[str]:
    """The objects and arrays in `text`. With `strict` a broken one raises, as its parts mislead."""
    found, position = list[str](), 0
    for _ in range(_MOST_BRACKETS):
        if not (opening := _OPENING.search(text, position)):
            return found
        start = opening.start()
        try:
            _, position = _DECODER.raw_decode(text, start)
        except _NOT_JSON:
            if strict and not _BRACKETS_IN_PROSE.match(text, start):
                raise
            position = start + 1
        else:
            if not _CITATION.match(text, start):
                found.append(text[start:position])
    raise ValueError("it holds too many brackets")
