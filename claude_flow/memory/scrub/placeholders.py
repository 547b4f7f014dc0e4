"""Values that stand where a secret would be, and hold none."""

import re

from claude_flow.memory.scrub.randomness import looks_random

_MAX_LENGTH, _SHORT = 200, 8
_SLOT = r"""(?ax) \$?\{\{.*?(?:\}\}|$) | [$\#]\{[^}]*\}? | \$\([a-zA-Z_\ ]{2}[^)]*\)?
    | \{(?:[A-Za-z_][\w.]*(?:[\[(!:][^{}]*)?|\d?)\} | <[/|%]?[A-Za-z_=\ ][^<>]*> | \[[A-Z_]+\]
    | %\w+% | %(?:\(\w+\))?[sdrvq](?![A-Za-z0-9]) | ^:[a-z_]+$
    | (?<![A-Za-z0-9$]) \$(?:env:)?(?:[A-Z_][A-Z0-9_]*|[A-Za-z_]+\d?|\d)\b
    | \*{3,} | \.{3} | … | •+
    | (?i: (?<!x)x{4,64}(?!x) | (?<![a-z])your(?=[_\ -]|api|pass|token) )"""
_STAND_IN = r"""(?aix) (?<![a-z]) (?: placeholder | redacted | change.?me | replace.?(?:me|with)
    | dummy | example | sample | fake | insert | todo | here$ ) (?![a-z])"""


def is_placeholder(value: str) -> bool:
    """A slot that something else fills, such as `${TOKEN}`, `%s`, `<key>` or one of our labels."""
    if re.match(r"\[[A-Z_]+\][&#]", value):  # The rest of a URL whose secret has gone.
        return True
    rest, slots = re.subn(_SLOT, "", value[:_MAX_LENGTH])
    if not slots:
        return False
    if len(rest) < _SHORT:
        return bool(re.fullmatch(r"[A-Za-z_ ./:@=?,\\-]*", rest))
    return _is_worded(rest)


def is_stand_in(value: str) -> bool:
    """Words that ask to be replaced, such as `change-me`."""
    return bool(re.search(_STAND_IN, value)) and _is_worded(value)


def _is_worded(text: str) -> bool:
    return not looks_random(text) and not re.search(r"[!#^*~]|\d\d\d", text)
