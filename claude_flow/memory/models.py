"""What the memory takes in and gives out."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from claude_flow._model import Model

Outcome = Literal["success", "failure"]
NoteType = Literal["observation", "result", "skill", "insight", "error"]
Sort = Literal["created_at", "confidence", "usage"]


class Ranking(Model):
    """Why a lesson ranked where it did. Every figure is between 0 and 1."""

    matched: list[str] = Field(default_factory=list)
    keyword: float | None = None
    similarity: float | None = None
    recency: float


class Memory(Model):
    """A lesson."""

    id: str
    title: str
    description: str
    content: str
    task: str
    domain: str | None
    confidence: float
    usage_count: int
    outcome: Outcome | None
    verified: bool
    origin: str
    task_id: str | None
    agent: str | None
    runs: int
    helped: int
    misled: int
    merged: list[str]
    contradicts: list[str] = Field(default_factory=list)
    created_at: str
    last_used: str | None
    score: float | None = None
    why: Ranking | None = None


class BankStats(Model):
    """The figures of `agent memory status`."""

    total_memories: int
    average_confidence: float
    total_embeddings: int
    total_trajectories: int
    last_consolidation: str | None = None
    recent_success_rate: float | None = None
    database: str
    search_method: str
    advice: str | None = None


class Consolidation(Model):
    """What a consolidation did, or with `dry_run` would do."""

    items_processed: int = 0
    duplicates_removed: int = 0
    contradictions_detected: int = 0
    pruned_memories: int = 0
    duration: int = 0
    dry_run: bool = False
    merged: list[tuple[str, str]] = Field(default_factory=list)
    """Each removed id, with the id that took its place."""
    contradictions: list[tuple[str, str]] = Field(default_factory=list)
    pruned: list[str] = Field(default_factory=list)


class Advice(Model):
    """A general lesson that a model drew from a run."""

    title: str = Field(pattern=r"\S")
    content: str = Field(pattern=r"\S")


class Trajectory(Model):
    """The record of one run. Its JSON is stored, so fields may be added but not changed."""

    task_id: str
    agent: str
    task: str
    variant: str = ""
    """Tells apart tasks that read the same once scrubbed."""
    answer: str = ""
    success: bool
    verified: bool = False
    """Whether a check or a person gave the verdict."""
    error: str | None = None
    error_kind: str | None = None
    corrections: list[str] = Field(default_factory=list)
    advice: list[Advice] = Field(default_factory=list)
    domain: str | None = None
    teaches: bool = True
    """False when the run says nothing about the task, or learning was off."""
    used: list[str] = Field(default_factory=list)
    credit: bool | None = None
    """Whether the lessons in `used` helped, if that is known."""
    moves: dict[str, float] = Field(default_factory=dict)
    """The changes of confidence that `credit` caused, so that feedback can undo them."""
    verbatim: bool = False
    """True when scrubbing was turned off."""
    provider: str = ""
    model: str = ""
    tokens: int | None = None
    cost: float | None = None
    duration: int = 0

    @property
    def confidence(self) -> float:
        """Where a lesson from this run starts."""
        return 0.7 if self.success else 0.5


class Learned(Model):
    """The lessons that a run wrote. `new` holds the ids that did not exist before."""

    lessons: list[Memory] = Field(default_factory=list)
    new: list[str] = Field(default_factory=list)


class MemoryEntry(BaseModel):
    """A note. `memory_id` belongs to one database; `uid` follows the note through exports."""

    model_config = ConfigDict(defer_build=True)

    memory_id: int
    agent_id: str
    type: str
    key: str | None
    content: str
    metadata: dict[str, Any]
    created_at: str
    domain: str | None
    uid: str

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump()
