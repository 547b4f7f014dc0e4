"""What needs a person now, each with the run that shows it and the commands that deal with it."""

from collections.abc import Iterator, Mapping, Sequence

from claude_flow._text import count, headline
from claude_flow.memory.formats.digests import wording
from claude_flow.report import phrases
from claude_flow.report.commands import Commands
from claude_flow.report.mistakes import Repeat
from claude_flow.report.models import Action, Domain, ReviewItem, RuleRecord
from claude_flow.report.rules import LONGEST_TEXT
from claude_flow.report.runs import Run
from claude_flow.views import Memory

_MOST_OF_A_KIND = 10
_FEWEST_BREAKS, _SHARE_OF_BREAKS = 2, 0.2
_FOR_THE_DOCTOR = ("auth", "config", "crashed", "network", "not_installed", "protocol")


def mistakes(
    repeats: Sequence[Repeat], rules: Sequence[Memory], commands: Commands
) -> Iterator[Action]:
    by_words = {
        (wording(each.content), each.domain and each.domain.casefold()): each for each in rules
    }
    for mistake, slip, run in repeats[:_MOST_OF_A_KIND]:
        scopes = (run.domain and run.domain.casefold(), None)
        rule = next(
            filter(None, (by_words.get((wording(slip.text), each)) for each in scopes)), None
        )
        if rule and rule.is_enforced:
            continue  # It is among the rules that keep breaking.
        if (rule and rule.id not in run.used) or (slip.kind == "answer" and _has_advice(run)):
            continue  # Someone has dealt with it since it was last made.
        if rule:
            command = commands.memory("enforce", rule.id)
        elif slip.is_advice:
            command = commands.memory("rule", " ".join(slip.text.split()), domain=run.domain)
        elif slip.kind == "answer":
            note = f"For tasks like this, answer “{slip.expected}”, not “{slip.text}”."
            command = commands.memory("feedback", run.task_id, failure=True, note=note)
        elif slip.text in _FOR_THE_DOCTOR:
            command = "claude-flow doctor"
        else:
            command = commands.memory("runs", domain=run.domain)
        title = f"A mistake in {count(mistake.runs, 'run')}" + (", despite a rule" if rule else "")
        yield _shown_by(run, "mistake", title, phrases.mistake(mistake), [command])


def breaking(
    rules: Sequence[RuleRecord], runs: Sequence[Run], commands: Commands
) -> Iterator[Action]:
    latest = {rule_id: run for run in runs for rule_id in run.broke}
    for rule in rules[:_MOST_OF_A_KIND]:
        breaks = rule.broken + rule.repaired
        is_often = breaks >= max(_FEWEST_BREAKS, _SHARE_OF_BREAKS * (breaks + rule.kept))
        if is_often and rule.id in latest:
            title = f"A rule broken in {count(breaks, 'run')}, and repaired in {rule.repaired:,}"
            offered = [commands.memory("show", rule.id), rule.measure]
            yield _shown_by(latest[rule.id], "rule", title, rule.text, offered)


def falling(
    domains: Sequence[Domain], runs: Mapping[str | None, Sequence[Run]], commands: Commands
) -> Iterator[Action]:
    for domain in (each for each in domains if each.trend.direction == "lower"):
        run = next(each for each in reversed(runs[domain.name]) if each.right is False)
        before, after = map(phrases.rate, (domain.trend.baseline, domain.trend.subject))
        text = (
            f"First attempts were right in {before} of its earlier runs, and {after} of the later."
        )
        yield _shown_by(
            run, "domain", "A falling domain", text, [commands.memory("runs", domain=domain.name)]
        )


def to_review(record: Memory) -> ReviewItem:
    return ReviewItem(
        id=record.id,
        kind=record.kind,
        text=headline(record.content, LONGEST_TEXT),
        task=headline(record.task, LONGEST_TEXT),
        agent=record.agent,
        domain=record.domain,
        reason=record.review or "disputed",
    )


def review(items: Sequence[ReviewItem], commands: Commands) -> Iterator[Action]:
    for item in items:
        # Approving one of two that contradict each other settles nothing.
        names = ("show", "forget") if item.reason == "disputed" else ("show", "approve", "forget")
        yield Action(
            kind="review",
            title=f"A {item.reason} {item.kind}",
            text=item.text if item.kind == "rule" else "",
            answer=item.text if item.kind == "lesson" else "",
            commands=[commands.memory(name, item.id) for name in names],
            **item.model_dump(include={"task", "agent", "domain"}),
        )


def _has_advice(run: Run) -> bool:
    return any(each.is_advice for each in run.slips)


def _shown_by(run: Run, kind: str, title: str, text: str, commands: list[str]) -> Action:
    about = {"task": run.task, "answer": run.answer, "agent": run.agent, "domain": run.domain}
    return Action.model_validate(
        {"kind": kind, "title": title, "text": text, "commands": commands, **about}
    )
