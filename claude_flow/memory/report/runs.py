"""The recorded runs, each cut down to what the report counts."""

import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from pydantic import ValidationError

from claude_flow.memory.lessons import teaching
from claude_flow.memory.lessons.models import Trajectory
from claude_flow.memory.search.text import headline
from claude_flow.memory.sqlite.connection import Sql

_LONGEST_SLIP, _LONGEST_ANSWER = 300, 120
_LARGEST_AMOUNT = 10**12  # Of dollars or tokens. More is a damaged record, and could overflow sums.
_LAST_SECOND = int(datetime(9999, 12, 31, tzinfo=UTC).timestamp())

# As bytes, since another program's text may not be UTF-8. SQLite reads its dates, zones included.
_RUNS = """SELECT CAST(trajectory_json AS BLOB), CAST(strftime('%s', created_at) AS INTEGER) AS at
    FROM task_trajectories WHERE ?1 IS NULL OR at BETWEEN ?1 AND ?2 ORDER BY rowid"""


class Slip(NamedTuple):
    """One thing that went wrong in a run."""

    kind: Literal["feedback", "answer", "error"]
    text: str
    expected: str | None = None


class Run(NamedTuple):
    """The defaults are all that we know of another program's run."""

    at: datetime | None
    task_id: str = ""
    domain: str | None = None
    agent: str = ""
    right: bool | None = None
    """Whether the first attempt was. None if nobody checked."""
    cost: float | None = None
    tokens: float | None = None
    rules: tuple[str, ...] = ()
    slips: tuple[Slip, ...] = ()


def read(
    sql: Sql, since: datetime | None, domain: str | None, rule_ids: Mapping[str, str]
) -> list[Run]:
    """Oldest first. `rule_ids` gives each rule's id by every id that a run may know it by."""
    rows = sql(_RUNS, since and since.timestamp(), _LAST_SECOND)
    runs = (_run(json, seconds, rule_ids) for json, seconds in rows)
    # Synced runs are stored in the order of their arrival. Runs of one second keep that order.
    return sorted(
        (run for run in runs if domain in (None, run.domain)),
        key=lambda run: run.at or datetime.min.replace(tzinfo=UTC),
    )


def _run(json: bytes, seconds: int | None, rule_ids: Mapping[str, str]) -> Run:
    is_dated = seconds is not None and 0 <= seconds <= _LAST_SECOND
    at = datetime.fromtimestamp(seconds or 0, UTC) if is_dated else None
    try:
        record = Trajectory.model_validate_json(json)
    except ValidationError:
        return Run(at)
    if record.verified and record.first_attempt_right is None:
        record = _from_format_1(record)
    return Run(
        at,
        record.task_id,
        sys.intern(record.domain) if record.domain else None,
        sys.intern(record.agent),
        record.first_attempt_right if record.verified else None,
        _amount(record.cost),
        _amount(record.tokens),
        tuple({rule_ids[used] for used in record.used if used in rule_ids}),
        _slips(record),
    )


def _from_format_1(record: Trajectory) -> Trajectory:
    """It kept no verdict on the first attempt, so that is worked out as it is for a new run."""
    if not record.by_person:
        return teaching.assess(record, truncated=False)
    at_once = record.success and set(record.corrections) <= set(record.notes)
    return record.model_copy(update={"first_attempt_right": at_once})


def _amount(amount: float | None) -> float | None:
    return amount if amount is not None and 0 <= amount <= _LARGEST_AMOUNT else None


def _slips(record: Trajectory) -> tuple[Slip, ...]:
    if record.first_attempt_right:
        return ()  # A note on a right answer is advice, and no mistake.
    slips = [
        Slip("feedback", headline(teaching.gist_of(said), _LONGEST_SLIP))
        for said in record.corrections
        if not teaching.explains_nothing(said)
    ]
    if record.right_answer and record.answer and not record.success:
        wrong, right = (headline(a, _LONGEST_ANSWER) for a in (record.answer, record.right_answer))
        slips.append(Slip("answer", wrong, right))
    if record.error_kind and record.error_kind != "verification" and not record.success:
        slips.append(Slip("error", headline(record.error_kind)))
    return tuple(slips)
