"""`claude-flow agent memory`: the lessons."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from claude_flow.cli import terminal
from claude_flow.cli.commands import BACKENDS, Group, database_option, store_options, text_or_stdin
from claude_flow.cli.setup import ensure_installed
from claude_flow.errors import ClaudeFlowError, InvalidInputError

if TYPE_CHECKING:
    from claude_flow.memory.lessons.backend import EmbeddedBackend, LessonBackend
    from claude_flow.memory.lessons.models import Memory

_backend_option = click.option("--backend", type=BACKENDS, default="embedded")


@click.group(cls=Group)
def memory() -> None:
    """Inspect and correct the lessons that agents have learned."""


def _bank(db: str | None) -> "EmbeddedBackend":
    from claude_flow.memory.lessons.backend import EmbeddedBackend

    path, scrub = store_options(db)
    return EmbeddedBackend(path, scrub=scrub)


def _backend(db: str | None, backend: str) -> "LessonBackend":
    if backend == "embedded":
        return _bank(db)
    from claude_flow.agentic_flow.client import AgenticFlow
    from claude_flow.agentic_flow.reasoningbank import AgenticFlowBackend

    ensure_installed("reasoningbank")
    return AgenticFlowBackend(AgenticFlow(), _bank(db))


@memory.command()
@database_option
@_backend_option
def init(db: str | None, backend: str) -> None:
    """Create the database. Safe to repeat."""
    _backend(db, backend).initialize()
    path, _ = store_options(db)
    data = {"initialized": True, "database": str(path)}
    terminal.report(data, "✅ ReasoningBank initialized!", f"   Database: {path}")


@memory.command()
@database_option
@_backend_option
def status(db: str | None, backend: str) -> None:
    """Show the bank's size and health."""
    stats = _backend(db, backend).stats()
    rate = stats.recent_success_rate
    figures = {
        "Total memories": stats.total_memories,
        "Average confidence": f"{stats.average_confidence:.2f}",
        "Total embeddings": stats.total_embeddings,
        "Total trajectories": stats.total_trajectories,
        "Recent success rate": "no runs yet" if rate is None else f"{rate:.0%} (last 20 runs)",
        "Last consolidation": stats.last_consolidation or "never",
        "Search method": stats.search_method,
        "Database": stats.database,
    }
    data = {"enabled": True, **stats.model_dump(by_alias=True)}
    terminal.report(
        data, "📊 ReasoningBank Status", *_bullets(figures), *filter(None, [stats.advice])
    )


@memory.command("list")
@click.option(
    "--sort", type=click.Choice(["created_at", "confidence", "usage"]), default="created_at"
)
@click.option("--limit", type=int, default=10)
@click.option("--domain")
@database_option
@_backend_option
def list_(db: str | None, backend: str, **options: Any) -> None:
    """List lessons."""
    lessons = _backend(db, backend).list(**options)
    lines = [f"{number}. {_summary(lesson)}" for number, lesson in enumerate(lessons, 1)]
    data = [lesson.to_dict() for lesson in lessons]
    terminal.report(data, "📚 Memory Bank Contents", *lines or ["No lessons yet."])


@memory.command()
@click.argument("query")
@click.option("-k", "--k", "--limit", "k", type=int, default=3)
@click.option("--domain")
@click.option("--min-confidence", type=float, default=0.5)
@database_option
@_backend_option
def search(db: str | None, backend: str, **options: Any) -> None:
    """Show what a task would recall, and why."""
    lessons = _backend(db, backend).retrieve(**options)
    lines = [line for number, lesson in enumerate(lessons, 1) for line in _hit(number, lesson)]
    terminal.report([lesson.to_dict() for lesson in lessons], *lines or ["Nothing is relevant."])


@memory.command()
@click.argument("id")
@database_option
def show(id: str, db: str | None) -> None:
    """Show a lesson, where it came from and how it has fared."""
    if not (lesson := _bank(db).get(id)):
        raise ClaudeFlowError(f"There is no lesson {id!r}.")
    figures = {
        "Id": lesson.id,
        "Task": lesson.task,
        "Domain": lesson.domain,
        "Origin": lesson.origin,
        "Agent": lesson.agent,
        "Task id": lesson.task_id,
        "Outcome": lesson.outcome and lesson.outcome + (" (verified)" if lesson.verified else ""),
        "Confidence": f"{lesson.confidence:.2f}",
        "Record": f"used {lesson.usage_count}, helped {lesson.helped}, misled {lesson.misled}",
        "Runs of the task": lesson.runs,
        "Created": lesson.created_at,
        "Last used": lesson.last_used,
        "Merged from": ", ".join(lesson.merged),
        "Contradicts": ", ".join(lesson.contradicts),
    }
    known = {name: value for name, value in figures.items() if value}
    terminal.report(lesson.to_dict(), lesson.title, *_bullets(known), "", lesson.content)


@memory.command()
@click.argument("task")
@click.argument("content")
@click.option("--title")
@click.option("--domain")
@click.option("--confidence", type=float, default=0.7)
@database_option
def add(task: str, content: str, db: str | None, **options: Any) -> None:
    """Teach a lesson: CONTENT is the advice for tasks like TASK. - reads stdin."""
    lesson_id = _bank(db).add(task, text_or_stdin(content), **options)
    terminal.report({"id": lesson_id}, f"📚 Added lesson {lesson_id}")


@memory.command()
@click.argument("id")
@database_option
def forget(id: str, db: str | None) -> None:
    """Delete one lesson."""
    if not _bank(db).forget(id):
        raise ClaudeFlowError(f"There is no lesson {id!r}.")
    terminal.report({"id": id, "forgotten": True}, f"Forgot lesson {id}")


@memory.command()
@click.argument("task_id")
@click.option("--success/--failure", default=None, help="How the run really turned out.")
@click.option("--note", help="What was right or wrong. Similar tasks will recall it.")
@database_option
def feedback(task_id: str, success: bool | None, note: str | None, db: str | None) -> None:
    """Correct the verdict on an earlier run."""
    if success is None:
        raise InvalidInputError("Pass --success or --failure.")
    lessons = _bank(db).feedback(task_id, success, note)
    terminal.report(
        [lesson.to_dict() for lesson in lessons],
        f"Recorded {task_id} as a {'success' if success else 'failure'}.",
        *(f"📚 {_summary(lesson)}" for lesson in lessons),
    )


@memory.command()
@click.option("--dry-run", is_flag=True, help="Show what would change.")
@database_option
@_backend_option
def consolidate(dry_run: bool, db: str | None, backend: str) -> None:
    """Merge duplicates, flag contradictions, and prune stale lessons."""
    done = _backend(db, backend).consolidate(dry_run=dry_run)
    figures = {
        "Duplicates removed": done.duplicates_removed,
        "Contradictions detected": done.contradictions_detected,
        "Pruned memories": done.pruned_memories,
        "Duration": f"{done.duration}ms",
    }
    terminal.report(
        done.to_dict(),
        f"🔄 Memory Consolidation {'Preview' if dry_run else 'Complete'}",
        *_bullets(figures),
        *(f"   {old} merges into {heir}" for old, heir in done.merged),
        *(f"   {one} contradicts {other}" for one, other in done.contradictions),
        *(f"   {stale} is stale" for stale in done.pruned),
        "Dry run: nothing was changed." if dry_run else "✅ Consolidation complete!",
    )


@memory.command()
@click.argument("file")
@database_option
def export(file: str, db: str | None) -> None:
    """Write all lessons and notes to FILE, as JSON Lines."""
    from claude_flow.memory.transfer import export_memory

    counts = export_memory(file, store_options(db)[0])
    terminal.report(counts, "Exported {lessons} lessons and {notes} notes.".format(**counts))


@memory.command("import")
@click.argument("file")
@database_option
def import_(file: str, db: str | None) -> None:
    """Add the lessons and notes in FILE: all of them, or none."""
    from claude_flow.memory.transfer import import_memory

    path, scrub = store_options(db)
    counts = import_memory(file, path, scrub=scrub)
    line = "Imported {lessons} lessons and {notes} notes; updated {updated}, already had {skipped}."
    terminal.report(counts, line.format(**counts))


def _bullets(figures: dict[str, Any]) -> list[str]:
    return [f"   • {name}: {value}" for name, value in figures.items()]


def _summary(lesson: "Memory") -> str:
    record = f"confidence: {lesson.confidence:.2f}, used: {lesson.usage_count} times"
    return f"{terminal.one_line(lesson.title)} ({record})  {lesson.id}"


def _hit(number: int, lesson: "Memory") -> Iterator[str]:
    yield f"{number}. {_summary(lesson)}"
    yield f"   {terminal.one_line(lesson.content, 200)}"
    if why := lesson.why:
        scores = {"score": lesson.score, **why.model_dump(exclude={"matched"})}
        reasons = [f"{name} {score:.2f}" for name, score in scores.items() if score is not None]
        matched = f"; matched: {', '.join(why.matched)}" if why.matched else ""
        yield f"   why: {', '.join(reasons)}{matched}"
