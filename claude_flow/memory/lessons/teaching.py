"""What a run's facts amount to: whether it teaches, and what its check's feedback is worth."""

import re
from typing import Literal

from claude_flow.memory.lessons.likeness import tokens
from claude_flow.memory.lessons.models import Trajectory

LearningMode = bool | Literal["verified"]

# Failures that say something about the task. A missing key or a rate limit does not.
_INSTRUCTIVE = (None, "empty", "invalid_output", "refused", "too_large", "verification")
_OUTAGE = re.compile(
    r"""(?ix) connection\W(?:was\W)?(?:refused|reset|aborted|timed)
    | connect(?:ion)?(?:refused|reset)?error
    | \bE(?:CONN[A-Z]+|TIMEDOUT|NOTFOUND|NOSPC|AI_AGAIN|HOSTUNREACH)\b | timed\ out
    | (?:could\ ?n.?t|cannot|can't|unable\ to|failed\ to)\ (?:connect|reach|resolve\ host)
    | (?:service|temporarily)\ unavailable | bad\ gateway | gateway\ time-?out | too\ many\ requests
    | (?:network|host)\ is\ (?:unreachable|down) | name\ (?:resolution|or\ service\ not\ known)
    | no\ space\ left | no\ route\ to\ host | database\ is\ locked | rate\ limit\ exceeded"""
)
_INSTRUCTION = re.compile(r"(?i)\b(?:must|should|always|never)\b(?!.*\n.)")
_PROGRAM_OUTPUT = re.compile(
    r"""(?mx) Traceback | \w(?:Error|Exception)\b[:(]
    | ^\s*(?:at\ \S+.*:\d|File\ "|E\ {2}|FAIL|assert\ )
    | ^\S+:\d+: | exited\ with\ code | \b\d+\ (?:failed|errors?)\b | panic: | command\ not\ found
    | ^The\ (?:check\ rejected|answer\ (?:is\ not\ valid|holds\ more)
        |model\ (?:returned|thought))"""
)
_LONGEST_RULE, _MOST_RULE_LINES, _FEWEST_RULE_WORDS = 500, 5, 2
_SCANNED_CHARACTERS = 20_000


def is_outage(feedback: str) -> bool:
    """Whether a check failed because something that it needs was down, whatever the answer."""
    ending = feedback[-_SCANNED_CHARACTERS:]
    is_advice = len(feedback) <= _LONGEST_RULE and _INSTRUCTION.search(feedback)
    return bool(_OUTAGE.search(ending)) and not is_advice


def explains_nothing(feedback: str) -> bool:
    """Whether it is only what we say for a check that failed in silence."""
    return bool(
        re.fullmatch(r"The check rejected the answer\.|\S+ exited with code -?\d+\.", feedback)
    )


def could_be_a_rule(feedback: str, accepted: str) -> bool:
    """Short prose could. A program's output cannot, and nor can the answer to one task."""
    if len(feedback) > _LONGEST_RULE or feedback.count("\n") >= _MOST_RULE_LINES:
        return False
    said, answer = tokens(feedback), tokens(accepted)
    gives_it_away = bool(answer) and " ".join(answer).strip("'\"") in " ".join(said)
    return len(said) >= _FEWEST_RULE_WORDS and not (
        gives_it_away or _PROGRAM_OUTPUT.search(feedback)
    )


def assess(run: Trajectory, *, truncated: bool, learning: LearningMode = True) -> Trajectory:
    """The run with `teaches` and `credit` decided, and outages struck from its corrections."""
    corrections = [each for each in run.corrections if not is_outage(each)]
    ended_in_outage = (
        not run.success and run.error_kind == "verification" and is_outage(run.error or "")
    )
    verified = run.verified and (run.success or bool(corrections) or not ended_in_outage)
    if run.success:
        instructive = verified or not truncated
    elif ended_in_outage:
        instructive = verified
    else:
        ran_long = run.error_kind == "timeout" and bool(run.answer) and not corrections
        instructive = verified or ran_long or run.error_kind in _INSTRUCTIVE
    # What was recalled answers for the first attempt. Later ones had the feedback.
    first_attempt_right = (run.success and not corrections) if verified else None
    awaits_verdict = instructive and learning == "verified" and not verified
    decided = {
        "corrections": corrections,
        "verified": verified,
        "teaches": instructive and bool(learning) and not awaits_verdict,
        "awaits_verdict": awaits_verdict,
        "first_attempt_right": first_attempt_right,
        "credit": first_attempt_right if learning else None,
    }
    return run.model_copy(update=decided)
