"""What went wrong more than once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from claude_flow.memory.lessons.likeness import wording
from claude_flow.memory.report.models import Mistake
from claude_flow.memory.report.runs import Run, Slip


def repeated(domains: Mapping[str | None, Sequence[Run]]) -> list[Mistake]:
    """The most frequent first, and then the most recent."""
    found = [mistake for name, runs in domains.items() for mistake in _of_domain(name, runs)]
    return sorted(found, key=lambda mistake: (-mistake.runs, mistake.since))


def _of_domain(domain: str | None, runs: Sequence[Run]) -> Iterator[Mistake]:
    same_for = cache(_same_for)
    occasions = defaultdict[Slip, dict[int, Slip]](dict)
    for position, run in enumerate(runs):
        for slip in run.slips:
            occasions[same_for(slip)][position] = slip
    for slips in occasions.values():
        if len(slips) > 1:
            latest = max(slips)
            yield Mistake(
                **slips[latest]._asdict(),
                domain=domain,
                runs=len(slips),
                example=runs[latest].task_id,
                since=len(runs) - latest - 1,
            )


def _same_for(slip: Slip) -> Slip:
    """Feedback is the same whatever its case and punctuation. In an answer those may matter."""
    return slip._replace(text=wording(slip.text)) if slip.kind == "feedback" else slip
