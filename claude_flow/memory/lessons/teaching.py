"""Whether a run says anything about its task, and about the lessons that it used."""

from claude_flow.memory.lessons.models import Trajectory

# Failures that say something about the task. A missing key or a rate limit does not.
_INSTRUCTIVE = (None, "empty", "invalid_output", "refused", "too_large", "verification")


def assess(run: Trajectory, *, truncated: bool, learning: bool = True) -> Trajectory:
    """The run's facts, with `teaches` and `credit` decided."""
    if run.success:
        teaches = run.verified or not truncated
    else:
        ran_long = run.error_kind == "timeout" and bool(run.answer) and not run.corrections
        teaches = run.verified or ran_long or run.error_kind in _INSTRUCTIVE
    # What was recalled answers for the first attempt. Later ones had the feedback.
    credit = (run.success and not run.corrections) if run.verified and learning else None
    return run.model_copy(update={"teaches": teaches and learning, "credit": credit})
