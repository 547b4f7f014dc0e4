"""What a run's facts amount to: whether it teaches, and what its check's feedback is worth."""

import re
from typing import Literal

from claude_flow.memory.lessons.likeness import stems
from claude_flow.memory.lessons.models import Trajectory
from claude_flow.memory.search.text import headline, words

LearningMode = bool | Literal["verified"]

# Failures that say something about the task. A missing key or a rate limit does not.
_INSTRUCTIVE = (None, "empty", "invalid_output", "refused", "too_large", "verification")
_OUTAGE = re.compile(
    r"""(?ix) connection\W(?:was\W)?(?:refused|reset|aborted|timed)
    | connect(?:ion)?(?:refused|reset)?error
    | \bE(?:CONN[A-Z]+|TIMEDOUT|NOTFOUND|NOSPC|AI_AGAIN|HOSTUNREACH)\b
    | (?:read|request|operation|connect)\ timed\ out
    | connection\ (?:closed|lost) | closed\ the\ connection
    | too\ many\ (?:clients|connections) | (?:HTTP|status|code|error)\W{1,3}50[0234]\b
    | system\ is\ (?:starting|shutting) | server\ has\ gone\ away
    | (?:could\ ?n.?t|cannot|can't|unable\ to|failed\ to)\ (?:connect|reach|resolve\ host)
    | (?:service|temporarily)\ unavailable | bad\ gateway | gateway\ time-?out | too\ many\ requests
    | (?:network|host)\ is\ (?:unreachable|down) | name\ (?:resolution|or\ service\ not\ known)
    | no\ space\ left | no\ route\ to\ host | database\ is\ locked | rate\ limit\ exceeded"""
)
_INSTRUCTION = re.compile(r"(?i)\b(?:must|should|always|never)\b(?!.*\n.)")
_DIRECTIVE = re.compile(
    r"(?i)\b(?:must|should|always|never|use|avoid|only|every|no|do not|don't|needs?|requires?"
    r"|(?:start|begin|end)s? with|add|include|leave out|write|prefer|keep)\b"
)
_JSON_VALUE = re.compile(r'":\s*"([^"]{1,100})"')
_PROGRAM_OUTPUT = re.compile(
    r"""(?mx) Traceback | \w(?:Error|Exception)\b[:(]
    | ^\s*(?:at\ \S+.*:\d|File\ "|E\ {2}|FAIL|assert\ )
    | ^\S+:\d+: | exited\ with\ code | \b\d+\ (?:failed|errors?)\b | panic: | command\ not\ found
    | ^The\ (?:check\ (?:rejected|failed)|answer\ (?:is\ not\ valid|holds\ more)
        |model\ (?:returned|thought))"""
)
_LONGEST_RULE, _MOST_RULE_LINES = 500, 5
_TELLING_LINES = (
    r"^(FAILED|ERROR|not ok) ",
    r"^E  ",
    r"\w(Error|Exception):",
    r"(?i)\b(error|fail)",
)
_LONGEST_GIST = 200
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


def is_program_output(feedback: str) -> bool:
    return bool(_PROGRAM_OUTPUT.search(feedback))


def is_prose(feedback: str) -> bool:
    """Whether it is a few short lines in someone's words, and not a program's output."""
    is_short = len(feedback) <= _LONGEST_RULE and feedback.count("\n") < _MOST_RULE_LINES
    return is_short and len(feedback.split()) > 1 and not is_program_output(feedback)


def could_be_a_rule(feedback: str, accepted: str, rejected: str = "") -> bool:
    """Prose that says what to do could, unless it gives an answer away or echoes a wrong one."""
    if not is_prose(feedback) or is_outage(feedback):
        return False
    said = f" {' '.join(words(feedback))} "

    def quotes(text: str) -> bool:
        return bool(found := words(text[:_LONGEST_RULE])) and f" {' '.join(found)} " in said

    new_values = [value for value in _JSON_VALUE.findall(accepted) if value not in rejected]
    if any(map(quotes, [accepted, *new_values])) or (
        len(rejected.split()) > 2 and quotes(rejected)
    ):
        return False
    was_followed = stems(feedback) & (stems(accepted) ^ stems(rejected))
    return bool(was_followed or _DIRECTIVE.search(feedback))


def gist_of(feedback: str) -> str:
    """Advice as it is. Of a program's output, the one line that says most about what failed."""
    if is_prose(feedback) or explains_nothing(feedback):
        return feedback
    lines = feedback[-_SCANNED_CHARACTERS:].splitlines()
    patterns = [_OUTAGE] if is_outage(feedback) else map(re.compile, _TELLING_LINES)
    found = (line for pattern in patterns for line in lines if pattern.search(line))
    line = next(found, lines[-1] if lines else "").removeprefix("E ")
    return f"The check failed with: {headline(line, _LONGEST_GIST)}"


def assess(run: Trajectory, *, truncated: bool, learning: LearningMode = True) -> Trajectory:
    """The run with `teaches` and `credit` decided, and outages struck from its corrections."""
    # If the very answer that was rejected then passed, the fault was the check's.
    flaky = {why for why, answer in run.rejected.items() if run.success and answer == run.answer}
    corrections = [each for each in run.corrections if not (is_outage(each) or each in flaky)]
    ended_in_outage = (
        not run.success and run.error_kind == "verification" and is_outage(run.error or "")
    )
    verified = run.verified and (run.success or bool(corrections) or not ended_in_outage)
    if run.success:
        instructive = not truncated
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
