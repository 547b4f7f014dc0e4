"""Having a model judge a run and draw general lessons from it."""

from collections.abc import Callable

from pydantic import Field

from claude_flow._model import Model
from claude_flow.memory.models import Advice, Outcome, Trajectory
from claude_flow.memory.prompt import quote

_JUDGE = (
    "You review another agent's work. Decide whether the quoted answer does what the quoted task "
    'asks. Reply {"verdict": "success" or "failure", "reason": "one sentence"}.'
)
_SHAPE = (
    " Give one to three lessons that would help on similar tasks, each standing on its own, with "
    'no detail that is true of this task only. Reply {"lessons": [{"title": "a few words", '
    '"content": "one to three sentences"}]}.'
)
_DISTIL = {
    True: "The quoted task was solved. Say which approach made it work." + _SHAPE,
    False: "The quoted task failed. Say what the mistake was and how to avoid it." + _SHAPE,
}


class _Judgement(Model):
    verdict: Outcome
    reason: str = ""


class _Distillation(Model):
    lessons: list[Advice] = Field(min_length=1)


def reflect(run: Trajectory, consult: Callable[[str, str], str]) -> None:
    """Update `run` step by step, so that a failure of the second call keeps the first's verdict.

    A verdict that is already known is not put to the judge.
    """
    if run.success and not run.verified:
        judgement = _Judgement.model_validate_json(consult(_JUDGE, _describe(run)))
        if judgement.verdict == "failure":
            run.success, run.error = False, judgement.reason or None
    reply = consult(_DISTIL[run.success], _describe(run))
    run.advice = _Distillation.model_validate_json(reply).lessons


def _describe(run: Trajectory) -> str:
    sections = {
        "The task": run.task,
        "The answer": run.answer,
        "What was wrong": "\n".join(run.corrections) or run.error,
    }
    return "\n\n".join(f"{name}:\n{quote(body, 4000)}" for name, body in sections.items() if body)
