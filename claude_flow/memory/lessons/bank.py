"""The embedded ReasoningBank: lessons and rules, in process."""

import builtins
from contextlib import nullcontext
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from claude_flow.errors import InvalidInputError
from claude_flow.memory import checks
from claude_flow.memory.changes import ledger
from claude_flow.memory.lessons import (
    compacting,
    consolidation,
    curation,
    learning,
    lesson_store,
    trajectory_store,
)
from claude_flow.memory.lessons.lesson import given_id
from claude_flow.memory.lessons.lesson_file import LONGEST_RULE_BYTES
from claude_flow.memory.lessons.lesson_store import Selection
from claude_flow.memory.lessons.models import (
    BankStats,
    Consolidation,
    Evidence,
    Kind,
    Memory,
    RunRecord,
    Sort,
)
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.lessons.whole_file import WholeFile
from claude_flow.memory.notes import note_store
from claude_flow.memory.notes.tables import NOTES
from claude_flow.memory.sqlite.backup import scratch_copy

if TYPE_CHECKING:
    from claude_flow.memory.report.models import Report

_ADVISED_SIZE = 5000


class ReasoningBank(WholeFile):
    """Lessons and rules. Safe to share between threads, and its file between processes.

    Args:
        path: The database. By default the one that runs use.
        scrub: Whether to replace secrets and personal data before storing.
        semantic: Whether to search by meaning too. By default, if that extra is installed.
    """

    def initialize(self) -> None:
        """Create the file now. Otherwise the first write does."""
        with self._database.write(LESSONS):
            pass

    def add(
        self,
        task: str,
        content: str,
        title: str | None = None,
        domain: str | None = None,
        confidence: float = 0.7,
        *,
        scrub: bool | None = None,
    ) -> str:
        """Store a lesson of your own, and return its id.

        Args:
            task: The kind of task that it is for. Recall matches against this.
            content: The advice.
            title: A short name. By default the start of the task.
            domain: The area that it belongs to.
            confidence: From 0 to 1.
            scrub: Overrides the bank's own choice.
        """
        return self._advise(task, content, title, domain, "manual", confidence, self._scrubs(scrub))

    def add_rule(
        self,
        content: str,
        domain: str | None = None,
        agent: str | None = None,
        *,
        scrub: bool | None = None,
    ) -> str:
        """Store an instruction for every prompt in its scope, and return its id.

        Args:
            content: The instruction, up to 4,000 bytes. Adding it again gives the same id.
            domain: Keeps it to runs in this domain.
            agent: Keeps it to this agent's runs.
            scrub: Overrides the bank's own choice.
        """
        return self._teach(content, "manual", "person", domain, agent, self._scrubs(scrub))

    def retrieve(
        self, query: str, k: int = 3, domain: str | None = None, min_confidence: float = 0.5
    ) -> builtins.list[Memory]:
        """The lessons that bear on a task, best first.

        Args:
            query: The task.
            k: The most to return.
            domain: Keeps to one domain.
            min_confidence: Leaves out lessons below this.
        """
        return self._retrieve(query, k, domain, min_confidence, "own" if domain else "all")

    def rules_for(
        self, task: str, domain: str | None = None, agent: str | None = None
    ) -> builtins.list[Memory]:
        """The rules that a run of `task`, in this `domain` and by this `agent`, would be sent."""
        return self._rules(task, domain, agent).sent

    def get(self, memory_id: str) -> Memory | None:
        """The lesson or rule with this id, or the one that it was merged into."""
        with self._database.read(LESSONS) as sql:
            if lesson := lesson_store.get_or_heir(sql, memory_id):
                entry = ledger.get(sql, ledger.key_of("lesson", lesson.id))
                contradicts = lesson_store.contradicted_by(sql, lesson.id)
                return lesson.to_memory(contradicts=contradicts, author=entry and entry.author)
        return None

    def list(
        self,
        sort: Sort = "created_at",
        limit: int = 10,
        domain: str | None = None,
        *,
        kind: Kind | None = None,
        evidence: Evidence | None = None,
        review: bool | None = None,
    ) -> builtins.list[Memory]:
        """Lessons, or with `kind="rule"` rules.

        Args:
            sort: What to order by, highest first.
            limit: The most to return.
            domain: Keeps to one domain.
            kind: `lesson` or `rule`.
            evidence: Keeps to what a `person` or a `check` vouches for, or to the `unchecked`.
            review: True keeps to the lessons and rules that a person should look at.
        """
        only = Selection(
            self._name("domain", domain),
            kind and checks.choice("kind", kind, Kind),
            evidence and checks.choice("evidence", evidence, Evidence),
            None if review is None else checks.flag("review", review),
        )
        sort, limit = checks.choice("sort", sort, Sort), checks.count("limit", limit)
        with self._database.read(LESSONS) as sql:
            return [lesson.to_memory() for lesson in lesson_store.listing(sql, sort, limit, only)]

    def runs(
        self,
        limit: int = 10,
        domain: str | None = None,
        *,
        agent: str | None = None,
        evidence: Evidence | None = None,
    ) -> builtins.list[RunRecord]:
        """Up to `limit` recorded runs, newest first. The other arguments are filters."""
        only = self._name("domain", domain), self._name("agent", agent)
        evidence = evidence and checks.choice("evidence", evidence, Evidence)
        with self._database.read(LESSONS) as sql:
            return trajectory_store.newest(sql, checks.count("limit", limit), *only, evidence)

    def update(
        self,
        memory_id: str,
        content: str | None = None,
        *,
        title: str | None = None,
        task: str | None = None,
        domain: str | None = None,
        confidence: float | None = None,
        always: bool | None = None,
        scrub: bool | None = None,
    ) -> Memory:
        """Change a lesson or a rule, which then counts as yours. What you leave out stays.

        Args:
            memory_id: Its id.
            content: The advice, the right answer or the rule.
            title: Its short name.
            task: The task that recall matches against.
            domain: The area that it belongs to.
            confidence: From 0 to 1.
            always: For a rule, whether it is in every prompt in its scope.
            scrub: Overrides the bank's own choice.
        """
        known = self.get(checks.text("memory_id", memory_id))
        if known is None:
            raise InvalidInputError(f"There is no lesson or rule {memory_id!r}.")
        limit = LONGEST_RULE_BYTES if known.kind == "rule" else checks.MAX_TEXT_BYTES
        texts = {"content": content, "title": title, "task": task}
        changes: dict[str, Any] = {
            name: self._clean(name, value, self._scrubs(scrub), limit)
            for name, value in texts.items()
            if value is not None
        }
        if changes and not self._scrubs(scrub):
            changes["verbatim"] = True
        if domain is not None:
            changes["domain"] = self._name("domain", domain)
        if confidence is not None:
            changes["confidence"] = checks.fraction("confidence", confidence)
        if always is not None:
            changes["always"] = checks.flag("always", always)
        with self._database.write(LESSONS) as sql:
            return curation.edit(sql, memory_id, changes).to_memory()

    def approve(self, memory_id: str) -> Memory:
        """Vouch for the lesson or rule with this id. A proposed rule comes into force."""
        return self.update(memory_id)

    def forget(self, memory_id: str) -> bool:
        """Delete a rule, or a lesson with the notes in it. False if there is none with this id."""
        return self._forget(memory_id, by_person=True)

    def feedback(
        self,
        task_id: str,
        success: bool,
        note: str | None = None,
        *,
        answer: str | None = None,
        always: bool = False,
        scrub: bool | None = None,
    ) -> builtins.list[Memory]:
        """Correct a run's verdict, and return its lessons as they now read.

        Args:
            task_id: The `task_id` of the run's result.
            success: Whether its answer was really right.
            note: What to do next time. It becomes a rule of the run's domain.
            answer: The right answer, which becomes an example for similar tasks.
            always: Puts the note in every prompt of that domain, or with no domain in every prompt.
            scrub: Overrides the bank's own choice.
        """
        checks.flag("success", success)
        if checks.flag("always", always) and not note:
            raise InvalidInputError("always needs a note to make a rule of.")
        scrubbing = self._scrubs(scrub)
        note = self._excerpt("note", note, scrubbing, compacting.NOTE_LIMIT) if note else ""
        if answer is not None:
            answer = self._excerpt("answer", answer, scrubbing, compacting.ANSWER_LIMIT)
        before = self._run(task_id)
        # A run that passed its check left a `result` note, which must not outlive the verdict.
        retract = before.verified and before.success and not success
        with self._database.write(*([LESSONS, NOTES] if retract else [LESSONS])) as sql:
            if retract:
                note_store.delete_result_of(sql, given_id(before.task_id))
            run = trajectory_store.get(sql, before.task_id) or before
            run.verbatim = run.verbatim or (bool(note or answer) and not scrubbing)
            return learning.correct(sql, run, success, note, answer, always=always).lessons

    def consolidate(self, *, dry_run: bool = False) -> Consolidation:
        """Merge duplicates, flag contradictions, and prune what is both stale and distrusted.

        With `dry_run`, only report what would change.
        """
        report = Consolidation(dry_run=dry_run)
        if self._database.exists():
            with scratch_copy(self._database) if dry_run else nullcontext(self._database) as file:
                file.in_turns(lambda sql: consolidation.consolidate(sql, report), LESSONS)
        return report

    def stats(self) -> BankStats:
        """The bank's size and health."""
        if self._vectors:
            self._vectors.fill()
        with self._database.read(LESSONS) as sql:
            figures = lesson_store.figures(sql) | trajectory_store.figures(sql)
        stats = BankStats(**figures, database=str(self.path), search_method=self._method)
        return _advised(stats)

    def report(
        self, since: date | timedelta | str | None = None, domain: str | None = None
    ) -> "Report":
        """Whether first attempts are improving, what runs cost, and what needs review.

        Args:
            since: Leaves out earlier runs. A date, a datetime, a timedelta, ISO 8601 text, or a
                span such as `12h`, `30d` or `8w`.
            domain: Keeps to one domain.
        """
        from claude_flow.memory.report.build import build_report  # A run never needs it.

        return build_report(self._database, since, self._name("domain", domain))


def _advised(stats: BankStats) -> BankStats:
    if stats.total_memories > _ADVISED_SIZE:
        stats.advice = (
            f"The bank holds more than {_ADVISED_SIZE:,} lessons. "
            "Run `claude-flow agent memory consolidate`; size alone deletes nothing."
        )
    return stats
