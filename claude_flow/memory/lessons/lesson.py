"""A lesson or a rule as it is stored: a `patterns` row, whichever program wrote it."""

import json
import re
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self, get_args

from claude_flow.memory.lessons.models import Evidence, Kind, Memory, Outcome, Review
from claude_flow.memory.search import text

EMBEDDED_CHARACTERS = 500  # About what the embedding model reads.
_OUTCOMES: dict[str, Outcome] = {"success": "success", "failure": "failure"}
_BY_STRENGTH = get_args(Evidence)
_DOUBTS_FOR_REVIEW = 3

LESSON_TYPE, RULE_TYPE = "reasoning_memory", "claude_flow_rule"
Tier = Literal["always", "rule", "pending", "advice", "person", "check", "proposal", "guess"]
"""How a record is recalled. The first two are rules in force, and `pending` ones are never sent.

Then come a person's advice, runs that a person or a check judged, advice that nobody vouches for,
and unchecked runs.
"""


def strength(evidence: Evidence) -> int:
    return _BY_STRENGTH.index(evidence)


def timestamp(moment: datetime | None = None) -> str:
    """UTC in SQLite's own format, which the JS tools sort by."""
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%d %H:%M:%S")


def new_id() -> str:
    """The time comes first, so that ids order the lessons that were made within one second."""
    return f"{time.time_ns() // 1000:013x}{secrets.token_hex(4)[:7]}"


def distinct_id(task_id: str, at: int) -> str:
    """What a run is stored under when another has its id."""
    return f"{given_id(task_id)}~{at:013}"


def given_id(stored_id: str) -> str:
    return re.sub(r"~\d{13}$", "", stored_id)


@dataclass
class Lesson:
    """`data` is the row's JSON. Keys that we do not know are kept, and any key may be missing."""

    data: dict[str, Any]
    confidence: float
    id: str = field(default_factory=new_id)
    usage_count: int = 0
    created_at: str = field(default_factory=timestamp)
    last_used: str | None = None

    @classmethod
    def from_row(cls, row: tuple[Any, ...]) -> Self:
        pattern_data, confidence, id, usage_count, created_at, last_used = row
        try:
            data = json.loads(pattern_data)
        except (ValueError, TypeError, RecursionError):
            data = None
        return cls(
            data if isinstance(data, dict) else {"content": str(pattern_data)},
            min(max(confidence, 0), 1) if isinstance(confidence, int | float) else 0.5,
            str(id),
            usage_count if isinstance(usage_count, int) else 0,
            str(created_at),
            last_used and str(last_used),
        )

    def text(self, key: str) -> str:
        return _as_text(self.data.get(key))

    def number(self, key: str) -> int:
        return value if isinstance(value := self.data.get(key), int) else 0

    def source(self, key: str) -> str:
        source = self.data.get("source")
        return _as_text(source.get(key)) if isinstance(source, dict) else ""

    def strings(self, key: str) -> list[str]:
        value = self.data.get(key)
        return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []

    @property
    def kind(self) -> Kind:
        return "rule" if self.data.get("kind") == "rule" else "lesson"

    @property
    def is_verbatim(self) -> bool:
        """Whether its writer turned scrubbing off."""
        return self.data.get("verbatim") is True

    @property
    def row_type(self) -> str:
        """Rules are kept from the JS tools, except a model's advice, recalled like a lesson."""
        return RULE_TYPE if self.kind == "rule" and self.tier != "proposal" else LESSON_TYPE

    @property
    def evidence(self) -> Evidence:
        stated: Evidence = self.data.get("evidence", "")
        if stated in _BY_STRENGTH:
            return stated
        if self.text("origin") == "manual":
            return "person"
        return "check" if self.data.get("verified") is True else "unchecked"

    @property
    def tier(self) -> Tier:
        evidence, is_run = self.evidence, self.text("origin") == "run"
        if self.kind == "rule":
            if evidence != "unchecked" and not self.data.get("imported"):
                return "always" if self.data.get("always") else "rule"
            is_advice = self.text("origin") == "reflection" and evidence == "unchecked"
            return "proposal" if is_advice else "pending"
        if evidence == "unchecked":
            return "guess" if is_run else "proposal"
        return "advice" if evidence == "person" and not is_run else evidence

    @property
    def review(self) -> Review | None:
        awaits_approval = self.kind == "rule" or self.text("origin") == "proposal"
        if awaits_approval and self.tier in ("pending", "proposal"):
            return "proposed"
        doubts = self.number("misled") - self.number("misled_when_approved")
        return "doubted" if doubts >= _DOUBTS_FOR_REVIEW and self.evidence == "person" else None

    @property
    def outcome(self) -> Outcome | None:
        return _OUTCOMES.get(self.source("outcome").lower())

    @property
    def subject(self) -> str:
        """What the lesson is about: its task, with its title if that says more."""
        task, title = self.text("task"), self.text("title")
        if not task:
            return f"{title}\n{self.text('description')}".strip() or self.text("content")
        return task if title in ("", text.headline(task)) else f"{title}\n{task}"

    @property
    def gist(self) -> str:
        """The text to embed. Without a task, the content has to say what the lesson is for."""
        whole = self.subject if self.text("task") else f"{self.subject}\n{self.text('content')}"
        return text.clip(whole, EMBEDDED_CHARACTERS)

    @property
    def corrections(self) -> dict[str, Any]:
        """What checks and people said, each with the id of the run that it was said of."""
        return value if isinstance(value := self.data.get("corrections"), dict) else {}

    @property
    def history(self) -> list[dict[str, Any]]:
        """One entry for each lesson that was merged into this one."""
        merged = self.data.get("merged")
        return [e for e in merged if isinstance(e, dict)] if isinstance(merged, list) else []

    @property
    def usefulness(self) -> float:
        """The share of its judged uses that helped. With none yet, a half."""
        helped, misled = max(0, self.number("helped")), max(0, self.number("misled"))
        return (helped + 1) / (helped + misled + 2)

    def age_in_days(self) -> float:
        try:
            written = datetime.fromisoformat(self.text("updated_at") or self.created_at)
        except ValueError:
            return 0
        age = datetime.now(UTC) - written.replace(tzinfo=written.tzinfo or UTC)
        return max(0, age.total_seconds() / 86_400)

    def to_memory(self, **extra: Any) -> Memory:
        return Memory(
            id=self.id,
            title=self.text("title") or text.headline(self.subject),
            description=self.text("description"),
            content=self.text("content"),
            task=self.text("task"),
            domain=self.text("domain") or None,
            confidence=self.confidence,
            usage_count=self.usage_count,
            outcome=self.outcome,
            verified=self.data.get("verified") is True,
            origin=self.text("origin") or "external",
            task_id=given_id(self.source("task_id")) or None,
            agent=self.source("agent_id") or self.text("agent") or None,
            runs=self.number("runs"),
            helped=self.number("helped"),
            misled=self.number("misled"),
            merged=[_as_text(entry.get("id")) for entry in self.history],
            created_at=self.created_at,
            last_used=self.last_used,
            kind=self.kind,
            evidence=self.evidence,
            review=self.review,
            imported=self.data.get("imported") is True,
            always=self.data.get("always") is True,
            **extra,
        )


def _as_text(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    return value if value.isascii() else value.encode(errors="replace").decode()
