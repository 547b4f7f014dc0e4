"""One item of a lazy batch: a run's options, with an optional `id` and `expected` answer."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from claude_flow.errors import InvalidInputError
from claude_flow.executor.job import Job
from claude_flow.memory.scrub import digest
from claude_flow.options import AgentExecutionOptions, Options, parse_options
from claude_flow.result import AgentExecutionResult

# Options that change what is asked, so that an earlier answer is not this item's.
_ASKED = ("agent", "task", "instructions", "provider", "model", "output_format", "workspace")


@dataclass(frozen=True)
class Item:
    options: AgentExecutionOptions
    id: object = None
    expected: str | None = None

    def key(self, job: Job) -> str:
        asked = [getattr(self.options, name) for name in _ASKED]
        schema = job.output_shape and job.output_shape.schema
        return digest(json.dumps([self.id, asked, job.material, job.earlier, schema], default=str))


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

    def plain(text: str) -> object:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text.casefold().split()

    return plain(result.output) == plain(expected)
