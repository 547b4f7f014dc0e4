"""Statements on trajectories, the records of runs."""

from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import ValidationError

from claude_flow.memory.lessons.lesson import timestamp
from claude_flow.memory.lessons.models import Trajectory
from claude_flow.memory.sqlite.connection import Sql


def as_row(run: Trajectory) -> dict[str, Any]:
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
    row = as_row(run)
    sql(
        f"""INSERT INTO task_trajectories ({", ".join(row)}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
        ON CONFLICT (task_id) DO UPDATE SET
            agent_id = ?2, query = ?3, trajectory_json = ?4, judge_label = ?5, judge_conf = ?6""",
        *row.values(),
    )


def get(sql: Sql, task_id: str) -> Trajectory | None:
    row = sql(
        "SELECT trajectory_json, agent_id, query FROM task_trajectories WHERE task_id = ?", task_id
    ).fetchone()
    try:
        return Trajectory.model_validate_json(row[0]) if row else None
    except ValidationError:  # Another program's record: its task is all that we can read.
        return Trajectory(task_id=task_id, agent=row[1], task=row[2], success=False)
