"""Statements on trajectories, the records of runs."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from pydantic import ValidationError

from claude_flow.memory.changes import ledger
from claude_flow.memory.changes.version import after, milliseconds
from claude_flow.memory.lessons.lesson import distinct_id, given_id, strength, timestamp
from claude_flow.memory.lessons.models import Evidence, RunRecord, Trajectory
from claude_flow.memory.scrub import digest
from claude_flow.memory.sqlite.connection import Sql

COLUMNS = "trajectory_json, task_id, agent_id, query, judge_label, created_at"
ROW = (
    *("task_id", "agent_id", "query", "trajectory_json", "started_at", "ended_at"),
    *("judge_label", "judge_conf", "judge_reasons", "matts_run_id", "created_at"),
)
_RECENT_RUNS = 20
_PRUNED_AT_ONCE = 1000


def _as_row(run: Trajectory) -> dict[str, Any]:
    now = datetime.now(UTC)
    return {
        "task_id": run.task_id,
        "agent_id": run.agent,
        "query": run.task,
        "trajectory_json": run.model_dump_json(by_alias=True, exclude_defaults=True),
        "judge_label": "Success" if run.success else "Failure",
        "judge_conf": run.confidence,
        "started_at": timestamp(now - timedelta(milliseconds=run.duration)),
        "ended_at": timestamp(now),
    }


def save(sql: Sql, run: Trajectory) -> None:
    row = _as_row(run)
    sql(
        f"""INSERT INTO task_trajectories ({", ".join(row)}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
        ON CONFLICT (task_id) DO UPDATE SET
            agent_id = ?2, query = ?3, trajectory_json = ?4, judge_label = ?5, judge_conf = ?6""",
        *row.values(),
    )


def get(sql: Sql, task_id: str) -> Trajectory | None:
    row = sql(f"SELECT {COLUMNS} FROM task_trajectories WHERE task_id = ?", task_id).fetchone()
    return _parse(*row[:-1]) if row else None


def latest(sql: Sql, task_id: str) -> Trajectory | None:
    """Of the runs that were given this id, the last."""
    rows = sql(
        f"SELECT {COLUMNS} FROM task_trajectories WHERE task_id = ?1 OR task_id BETWEEN ?2 AND ?3",
        *(task_id, distinct_id(task_id, 0), distinct_id(task_id, 10**13 - 1)),
    )
    runs = (_parse(*row[:-1]).model_copy(update={"task_id": str(row[1])}) for row in rows)
    return max(runs, key=lambda run: run.at, default=None)


def as_new(sql: Sql, run: Trajectory) -> Trajectory:
    """With its time, and under an id that leaves any earlier run as it is."""
    earlier = latest(sql, run.task_id)
    at = after(earlier.at if earlier else 0)
    task_id = distinct_id(run.task_id, at) if earlier else run.task_id
    return run.model_copy(update={"at": at, "task_id": task_id})


def get_row(sql: Sql, task_id: str) -> dict[str, Any] | None:
    """Every column, whichever program wrote it."""
    statement = f"SELECT {', '.join(ROW)} FROM task_trajectories WHERE task_id = ?"
    row = sql(statement, task_id).fetchone()
    return dict(zip(ROW, row, strict=True)) if row else None


def save_row(sql: Sql, row: dict[str, Any]) -> None:
    statement = (
        f"REPLACE INTO task_trajectories ({', '.join(ROW)}) VALUES ({'?, ' * len(ROW[1:])}?)"
    )
    sql(statement, *(row[column] for column in ROW))


def delete(sql: Sql, task_id: str) -> None:
    sql("DELETE FROM task_trajectories WHERE task_id = ?", task_id)


def prune(sql: Sql, days: float) -> int:
    """Delete some of the runs that are older than this, from this file only. Returns how many."""
    old = """SELECT task_id FROM task_trajectories
        WHERE created_at < datetime('now', ?) AND datetime(created_at) < datetime('now', ?1)"""
    ids = sql(f"{old} LIMIT ?", f"-{days:f} days", _PRUNED_AT_ONCE).fetchall()
    for (task_id,) in ids:
        delete(sql, task_id)
        ledger.drop(sql, "run", task_id)
    return len(ids)


def follow(sql: Sql, task_id: object) -> None:
    row = sql(f"SELECT {COLUMNS} FROM task_trajectories WHERE task_id = ?", task_id).fetchone()
    sighting = None
    if row:
        body, rank = digest(repr(row)), strength(_parse(*row[:-1]).evidence)
        sighting = ledger.Sighting(rank, "", body, milliseconds(str(row[-1])))
    ledger.record(sql, "run", str(task_id), sighting)


def newest(
    sql: Sql, limit: int, domain: str | None, agent: str | None, evidence: Evidence | None
) -> list[RunRecord]:
    statement = f"SELECT {COLUMNS} FROM task_trajectories WHERE ?1 IS NULL OR agent_id = ?1"
    with closing(sql(f"{statement} ORDER BY created_at DESC, rowid DESC", agent)) as rows:
        runs = ((_parse(*row), str(created_at)) for *row, created_at in rows)
        records = (
            RunRecord.model_validate(
                dict(
                    run, task_id=given_id(run.task_id), evidence=run.evidence, created_at=created_at
                )
            )
            for run, created_at in runs
            if domain in (None, run.domain) and evidence in (None, run.evidence)
        )
        return list(islice(records, limit))


def figures(sql: Sql) -> dict[str, Any]:
    recent = newest(sql, _RECENT_RUNS, None, None, None)
    checked = [run for run in recent if run.evidence != "unchecked"]
    return {
        "total_trajectories": sql.value("SELECT count(*) FROM task_trajectories"),
        "recent_success_rate": sum(run.success for run in recent) / len(recent) if recent else None,
        "recent_checked": len(checked),
        "recent_checked_right": sum(run.success for run in checked),
        "recent_unchecked": len(recent) - len(checked),
    }


def _parse(json: str, task_id: str, agent: str, task: str, label: str | None) -> Trajectory:
    try:
        return Trajectory.model_validate_json(json)
    except ValidationError:  # Another program's record: its columns are all that we can read.
        return Trajectory(
            task_id=str(task_id), agent=str(agent), task=str(task), success=label == "Success"
        )
