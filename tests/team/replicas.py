"""Copies of one memory, and what they must agree on."""

import json
import uuid

from claude_flow import MemoryStore
from claude_flow.memory.lessons import teaching
from claude_flow.memory.lessons.backend import EmbeddedBackend
from claude_flow.memory.lessons.models import Trajectory
from tests.support import query


class Replica(EmbeddedBackend):
    def __init__(self, name):
        super().__init__(f"{name}/memory.db", semantic=False)
        self.notes = MemoryStore(self.path)

    def run(self, task, answer="An answer", *, passed=None, used=()):
        """Record a run, checked unless `passed` is None, that was shown these lessons."""
        facts = Trajectory(
            task_id=uuid.uuid4().hex,
            agent="coder",
            task=task,
            answer=answer,
            success=passed is not False,
            verified=passed is not None,
            error_kind="verification" if passed is False else None,
            used=list(used),
        )
        self.learn(teaching.assess(facts, truncated=False))
        return facts.task_id

    def contents(self, *, runs=True):
        """Read with plain SQL, so that the comparison does not rest on the code under test."""
        self.initialize()
        self.notes.stats()
        lessons = {
            id: (_counted(json.loads(data)), *rest)
            for id, data, *rest in query(
                self.path,
                "SELECT id, pattern_data, type, confidence, usage_count, last_used FROM patterns",
            )
        }
        notes = query(self.path, "SELECT uid, agent_id, key, content FROM memory ORDER BY uid")
        rows = query(
            self.path, "SELECT task_id, trajectory_json, created_at FROM task_trajectories"
        )
        return lessons, notes, {id: (json.loads(run), at) for id, run, at in rows if runs}


def _counted(data):
    return {"runs": 0, "helped": 0, "misled": 0} | data


def settle(url, *replicas):
    """Sync each in turn until none has anything left to send or to take."""
    for _ in range(5):
        reports = [replica.sync(url) for replica in replicas]
        assert not any(report.set_aside for report in reports), reports
        if not any(report.pulled or report.pushed for report in reports):
            return
    raise AssertionError("The replicas kept on exchanging changes.")
