"""What the lessons take in and give out."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from claude_flow._model import Model, Payload

Outcome = Literal["success", "failure"]
Kind = Literal["lesson", "rule"]
Evidence = Literal["unchecked", "check", "person"]
"""Who vouches for a record, weakest first."""
Review = Literal["proposed", "doubted"]
Sort = Literal["created_at", "confidence", "usage"]


class Ranking(Model):
    """Why a lesson ranked where it did. Every figure is between 0 and 1."""

    matched: list[str] = Field(default_factory=list)
    keyword: float | None = None
    similarity: float | None = None
    recency: float


class Memory(Model):
    """A lesson or a rule."""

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
    kind: Kind = "lesson"
    evidence: Evidence = "unchecked"
    review: Review | None = None
    """Why a person should look at it: it awaits approval, or failures have put it in doubt."""
    always: bool = False
    """For a rule: whether it is in every prompt in its scope."""
    imported: bool = False
    """A rule or an example that came in a file, and that nobody here has approved."""
    author: str | None = None
    """From `get`: who last changed it, if that change came from the team's server."""

    if TYPE_CHECKING:  # `Model` answers to these names at run time.
        usageCount = usage_count
        taskId = task_id
        createdAt = created_at
        lastUsed = last_used


class BankStats(Model):
    """The figures of `agent memory status`."""

    total_memories: int
    average_confidence: float
    total_embeddings: int
    total_trajectories: int
    last_consolidation: str | None = None
    recent_success_rate: float | None = None
    """The share of the last 20 runs that ended with an answer, whether or not it was checked."""
    recent_checked: int = 0
    recent_checked_right: int = 0
    recent_unchecked: int = 0
    total_rules: int = 0
    awaiting_review: int = 0
    database: str
    search_method: str
    advice: str | None = None

    if TYPE_CHECKING:  # `Model` answers to these names at run time.
        totalMemories = total_memories
        averageConfidence = average_confidence
        totalEmbeddings = total_embeddings
        totalTrajectories = total_trajectories
        lastConsolidation = last_consolidation
        recentSuccessRate = recent_success_rate
        searchMethod = search_method
        recentChecked = recent_checked
        recentCheckedRight = recent_checked_right
        recentUnchecked = recent_unchecked
        totalRules = total_rules
        awaitingReview = awaiting_review


class MemoryStats(Payload):
    """The same figures from an executor. While memory is off, only the first two are there."""

    enabled: bool
    totalMemories: int
    total_memories: int
    averageConfidence: float
    average_confidence: float
    totalEmbeddings: int
    total_embeddings: int
    totalTrajectories: int
    total_trajectories: int
    lastConsolidation: str | None
    last_consolidation: str | None
    recentSuccessRate: float | None
    recent_success_rate: float | None
    searchMethod: str
    search_method: str
    recentChecked: int
    recent_checked: int
    recentCheckedRight: int
    recent_checked_right: int
    recentUnchecked: int
    recent_unchecked: int
    totalRules: int
    total_rules: int
    awaitingReview: int
    awaiting_review: int
    database: str
    advice: str | None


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

    if TYPE_CHECKING:  # `Model` answers to these names at run time.
        itemsProcessed = items_processed
        duplicatesRemoved = duplicates_removed
        contradictionsDetected = contradictions_detected
        prunedMemories = pruned_memories
        dryRun = dry_run


class Advice(Model):
    """A general lesson that a model drew from a run."""

    title: str = Field(pattern=r"\S")
    content: str = Field(pattern=r"\S")


class Trajectory(Model):
    """The record of one run. Its JSON is stored, so fields may be added but not changed."""

    task_id: str
    agent: str
    task: str
    at: int = 0
    """When it was recorded, in milliseconds. This tells apart two runs with one id."""
    variant: str = ""
    """Tells apart tasks that read the same once scrubbed."""
    answer: str = ""
    success: bool
    verified: bool = False
    """Whether a check or a person gave the verdict."""
    by_person: bool = False
    right_answer: str | None = None
    """What a person gave in place of `answer`."""
    notes: list[str] = Field(default_factory=list)
    """Those of `corrections` that came by feedback, and not from a check."""
    first_attempt_right: bool | None = None
    """None until there is a verdict."""
    error: str | None = None
    error_kind: str | None = None
    corrections: list[str] = Field(default_factory=list)
    rejected: dict[str, str] = Field(default_factory=dict, exclude=True)
    """By its feedback, each answer that the check rejected. It is not stored."""
    advice: list[Advice] = Field(default_factory=list)
    domain: str | None = None
    teaches: bool = True
    """False when the run says nothing about the task, or learning was off."""
    awaits_verdict: bool = False
    """It would have taught, but learning was from checked or corrected runs only."""
    used: list[str] = Field(default_factory=list)
    """The lessons and rules that reached the prompt."""
    credit: bool | None = None
    """Whether the lessons in `used` helped, if that is known."""
    confidence_changes: dict[str, float] = Field(default_factory=dict, alias="moves")
    """What `credit` did to each lesson, so that feedback can undo them."""
    verbatim: bool = False
    """True when scrubbing was turned off."""
    provider: str = ""
    model: str = ""
    tokens: int | None = None
    cost: float | None = None
    duration: int = 0

    @property
    def evidence(self) -> Evidence:
        return "person" if self.by_person else "check" if self.verified else "unchecked"

    @property
    def outcome(self) -> Outcome:
        return "success" if self.success else "failure"

    @property
    def confidence(self) -> float:
        """Where a lesson from this run starts."""
        return 0.7 if self.success else 0.5


class RunRecord(Model):
    """A run as the memory recorded it. `evidence` says who gave the verdict in `success`."""

    task_id: str
    agent: str
    task: str
    domain: str | None
    answer: str
    success: bool
    evidence: Evidence
    right_answer: str | None
    corrections: list[str]
    error_kind: str | None
    used: list[str]
    provider: str
    model: str
    tokens: int | None
    cost: float | None
    duration: int
    created_at: str

    if TYPE_CHECKING:  # `Model` answers to these names at run time.
        taskId = task_id
        rightAnswer = right_answer
        errorKind = error_kind
        createdAt = created_at


class Learned(Model):
    """The lessons that a run wrote. `new` holds the ids that did not exist before."""

    lessons: list[Memory] = Field(default_factory=list)
    new: list[str] = Field(default_factory=list)
