"""The rule record."""

from typing import Any, ClassVar

from claude_flow.memory.formats.digests import digest, wording
from claude_flow.memory.patterns.record import Record, Tier
from claude_flow.views import Kind, Memory

CHECK_FIELDS = ("forbid", "require", "check", "paths")


class Rule(Record):
    kind: ClassVar[Kind] = "rule"

    always: bool = False
    """Whether it is in every prompt in its scope. One with a check always is."""
    taught_by: tuple[str, ...] = ()
    """The task ids of the runs that it came from."""
    fixed: tuple[str, ...] = ()
    """The keys of the tasks that passed their check by following it."""
    marks: tuple[str, ...] = ()
    """Stems by which an answer that follows it can be known."""

    forbid: str | None = None
    require: str | None = None
    check: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    right: tuple[str, ...] = ()

    replaces: str | None = None
    replaced_by: str | None = None

    @property
    def tier(self) -> Tier:
        if self.replaced_by:
            return "retired"
        if self.evidence != "unchecked" and not self.imported:
            return "always" if self.always or self.forbid or self.require or self.check else "rule"
        is_advice = self.origin == "reflection" and self.evidence == "unchecked"
        return "proposal" if is_advice else "pending"

    @property
    def is_in_force(self) -> bool:
        return self.tier in ("always", "rule")

    @property
    def terms(self) -> tuple[object, ...]:
        """All that decides what it asks of an answer, but its words."""
        return *(getattr(self, name) for name in CHECK_FIELDS), self.replaced_by

    def to_data(self) -> dict[str, Any]:
        return {"kind": "rule"} | super().to_data()

    def to_memory(self, **more: Any) -> Memory:
        return super().to_memory(**{"always": self.always or self.tier == "always"} | more)


def edition(rule: Memory) -> str:
    """What a rule's outcomes are counted under. After an edit they start afresh."""
    asks = repr([wording(rule.content), *(getattr(rule, name) for name in CHECK_FIELDS)])
    return f"{rule.id} {digest(asks)[:6]}"
