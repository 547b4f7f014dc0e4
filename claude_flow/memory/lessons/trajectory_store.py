"""Statements on trajectories, the records of runs."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from pydantic import ValidationError

from claude_flow.memory.lessons.lesson import timestamp
from claude_flow.memory.lessons.models import Evidence, RunRecord, Trajectory
from claude_flow.memory.sqlite.connection import Sql

_COLUMNS = "trajectory_json, task_id, agent_id, query, judge_label, created_at"
_RECENT_RUNS = 20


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
    row = sql(f"SELECT {_COLUMNS} FROM task_trajectories WHERE task_id = ?", task_id).fetchone()
    return _parse(*row[:-1]) if row else None


def newest(
    sql: Sql, limit: int, domain: str | None, agent: str | None, evidence: Evidence | None
) -> list[RunRecord]:
    statement = f"SELECT {_COLUMNS} FROM task_trajectories WHERE ?1 IS NULL OR agent_id = ?1"
    with closing(sql(f"{statement} ORDER BY rowid DESC", agent)) as rows:
        runs = ((_parse(*row), str(created_at)) for *row, created_at in rows)
        records = (
            RunRecord(**dict(run), evidence=run.evidence, created_at=created_at)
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
