"""Taking secrets out of what a check prints, before a model or the memory gets it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from claude_flow._files import read_text
from claude_flow.memory.scrub import scrub_secrets

_SECRET_NAME = re.compile(r"(?i)key|token|secret|passw|pass\b|credential|auth\b|dsn\b|cookie")
_SETTING = re.compile(r"""(?m)([\w.-]+)["']?[ \t]*[=:][ \t]*["']?([^\s"',]+)""")
_SHORTEST_SECRET = 8
_CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def known_secrets(env: Mapping[str, str], files: Iterable[Path]) -> set[str]:
    """Values that are named like secrets. Printed alone, nothing would mark them as such."""
    settings = list(env.items())
    for file in filter(Path.is_file, files):
        with suppress(OSError):
            settings += _SETTING.findall(read_text(file, megabytes=1, errors="replace"))
    named = {value.strip() for name, value in settings if _SECRET_NAME.search(name)}
    return {value for value in named if len(value) >= _SHORTEST_SECRET}


def without_secrets(output: str, secrets: Iterable[str]) -> str:
    """Personal data stays: an address in a failed assertion may be what the model needs to see."""
    output = _CONTROL_SEQUENCE.sub("", output)
    for secret in sorted(secrets, key=len, reverse=True):
        output = output.replace(secret, "[SECRET]")
    return scrub_secrets(output)
