"""One item of a lazy batch: a run's options, with an optional `id` and `expected` answer."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from claude_flow.errors import InvalidInputError
from claude_flow.executor.job import Job
from claude_flow.memory.scrub import digest
from claude_flow.options import AgentExecutionOptions, Options, parse_options
from claude_flow.result import AgentExecutionResult

# Options that change what is asked, so that an earlier answer is not this item's.
_ASKED = ("agent", "task", "instructions", "provider", "model", "output_format", "workspace")
_LIMITS = ("attempts", "max_tokens", "max_turns")


class Keys(NamedTuple):
    """Digests of an item. A failure stands only under the same limits: higher ones might pass."""

    success: str
    failure: str


@dataclass(frozen=True)
class Item:
    options: AgentExecutionOptions
    id: object = None
    expected: str | None = None

    def keys(self, job: Job) -> Keys:
        asked = [getattr(self.options, name) for name in _ASKED]
        schema = job.output_shape and job.output_shape.schema
        whole = [self.id, self.expected, asked, job.material, job.earlier, schema]
        limits = [getattr(self.options, name) for name in _LIMITS]
        return Keys(*(digest(json.dumps(each, default=str)) for each in (whole, [whole, limits])))


def parse_item(given: Options) -> Item:
    if not isinstance(given, Mapping):
        options, item_id, expected = parse_options(given, {}), None, None
    else:
        rest = dict(given)
        item_id, expected = rest.pop("id", None), rest.pop("expected", None)
        options = parse_options(rest, {})
    more: dict[str, Any] = (
        {} if "retry_on_error" in options.model_fields_set else {"retry_on_error": True}
    )
    if expected is not None:
        if options.verify:
            raise InvalidInputError("expected is a check of its own, so it cannot go with verify.")
        expected = expected if isinstance(expected, str) else json.dumps(expected)
        if not expected.strip():
            raise InvalidInputError("expected must not be blank.")
        more["verify"] = partial(_is_expected, expected)
    return Item(options.model_copy(update=more), item_id, expected)


def _is_expected(expected: str, result: AgentExecutionResult) -> bool:
    """Spacing and letter case do not count, and nor does the layout of JSON."""

    def forms(text: str) -> set[str]:
        found = {" ".join(text.casefold().split())}
        with suppress(ValueError, ArithmeticError, RecursionError):
            found.add(
                json.dumps(
                    json.loads(text, parse_int=_number, parse_float=_number),
                    sort_keys=True,
                    default=str,
                )
            )
        return found

    return bool(forms(result.output) & forms(expected))


def _number(text: str) -> Decimal:
    """So that `12` equals `12.0`, as a spreadsheet may write it."""
    return Decimal(text).normalize()
