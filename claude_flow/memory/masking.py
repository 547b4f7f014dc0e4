"""Telling a writer that what will be recalled is not what they wrote."""

import logging
import re
from collections import Counter

_LABEL = re.compile(r"\[[A-Z_]+\]")
log = logging.getLogger("claude_flow")


def masked_labels(written: str, stored: str) -> str:
    """The labels that scrubbing put in, such as `[EMAIL]`. Empty if there are none."""
    return ", ".join(Counter(_LABEL.findall(stored)) - Counter(_LABEL.findall(written)))


def warn_if_scrubbed(what: str, written: str, stored: str) -> None:
    if written != stored and (labels := masked_labels(written, stored)):
        log.warning(
            "The %s was scrubbed, so agents will see %s in place of part of it. "
            "To keep it as written, pass scrub=False or --no-scrub.",
            what,
            labels,
        )
