"""A run's lesson as text, and that text taken apart again."""

from collections.abc import Iterable
from typing import NamedTuple

from claude_flow.memory.search import text

CHANGE = "The change to the files:\n"
"""Starts an answer that was made with file tools."""

_CORRECTION, _ACCEPTED = "Correction: ", "\nAccepted answer: "
_CAUSE, _REJECTED = "What went wrong: ", "\nRejected answer: "
_NO_ANSWER, _NO_CAUSE = "The task succeeded.", "The answer was judged wrong."
_ANSWER_LIMIT, _REJECTED_LIMIT, _CORRECTION_LIMIT = 1200, 300, 800


class Account(NamedTuple):
    correction: str = ""
    accepted: str = ""
    rejected: str = ""


def of_success(answer: str, corrections: Iterable[str]) -> str:
    correction = text.clip("\n".join(corrections), _CORRECTION_LIMIT)
    lead = f"{_CORRECTION}{correction}{_ACCEPTED}" if correction else ""
    return lead + (text.clip(answer, _ANSWER_LIMIT) or _NO_ANSWER)


def of_failure(answer: str, corrections: Iterable[str], error: str | None) -> str:
    cause = text.clip("\n".join(corrections) or error or _NO_CAUSE, _CORRECTION_LIMIT)
    return _CAUSE + cause + (_REJECTED + text.clip(answer, _REJECTED_LIMIT) if answer else "")


def parse(content: str) -> Account:
    """Text in neither form is an answer, or a person's own words."""
    if content.startswith(_CAUSE):
        cause, _, rejected = content.removeprefix(_CAUSE).partition(_REJECTED)
        return Account("" if cause == _NO_CAUSE else cause, rejected=rejected)
    if content.startswith(_CORRECTION):
        correction, _, content = content.removeprefix(_CORRECTION).partition(_ACCEPTED)
        return Account(correction, "" if content == _NO_ANSWER else content)
    return Account(accepted="" if content == _NO_ANSWER else content)


def with_corrections(content: str, corrections: Iterable[str]) -> str:
    """The same account of the same answer, with other corrections."""
    parts = parse(content)
    if content.startswith(_CAUSE):
        return of_failure(parts.rejected, corrections, None)
    return of_success(parts.accepted, corrections)


def partial(corrections: list[str], accepted: str, rejected: str) -> str:
    """Only these parts of an account. With none, nothing."""
    if accepted:
        return of_success(accepted, corrections)
    lead = _CORRECTION + "\n".join(corrections) if corrections else ""
    return (lead + (_REJECTED + rejected if rejected else "")).strip()


def without_rejected_answer(content: str) -> str:
    return content.partition(_REJECTED)[0] if content.startswith(_CAUSE) else content
