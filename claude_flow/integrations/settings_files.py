"""Our hooks in Claude Code's and Codex's settings. Whatever else is in those files stays."""

import json
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_flow._files import read_text, replacing
from claude_flow.errors import SettingsError

FILES = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}

_EVENTS = {"SessionStart": 30, "UserPromptSubmit": 30, "Stop": 600}
"""With the seconds that each may take."""
_OURS = "-m claude_flow hooks run"


def install(root: Path, agent: str) -> Path:
    path = root / FILES[agent]
    settings, indent = _read(path)
    # A teammate's copy falls back on their own install. Exiting with 2 would block the agent.
    command = f"{shlex.quote(sys.executable)} -P {_OURS} || claude-flow hooks run || exit 1"
    hooks = _without_ours(settings.get("hooks") or {})
    for event, seconds in _EVENTS.items():
        ours = {"hooks": [{"type": "command", "command": command, "timeout": seconds}]}
        hooks[event] = [*hooks.get(event, []), ours]
    _write(path, settings | {"hooks": hooks}, indent)
    return path


def remove(root: Path, agent: str) -> Path | None:
    """The file, if it held any of ours."""
    path = root / FILES[agent]
    settings, indent = _read(path)
    if (hooks := _without_ours(settings.get("hooks") or {})) == (settings.get("hooks") or {}):
        return None
    settings = {
        name: hooks if name == "hooks" else value
        for name, value in settings.items()
        if hooks or name != "hooks"
    }
    if settings or path.is_symlink():
        _write(path, settings, indent)
    else:
        path.unlink()
        with suppress(OSError):  # It holds other things.
            path.parent.rmdir()
    return path


def _without_ours(hooks: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for event, groups in hooks.items():
        others = []
        for group in groups:
            theirs = [
                each for each in group.get("hooks", []) if _OURS not in str(each.get("command"))
            ]
            if theirs == group.get("hooks", []) or theirs:
                others.append(group | {"hooks": theirs} if theirs else group)
        if others or not groups:
            kept[event] = others
    return kept


def _read(path: Path) -> tuple[dict[str, Any], str]:
    """The settings, and how the file is indented."""
    try:
        text = read_text(path, megabytes=16)
        settings = json.loads(text) if text.strip() else {}
        _without_ours(settings.get("hooks") or {})
    except FileNotFoundError:
        return {}, "  "
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid JSON, so it was left as it is: {error}") from None
    except (AttributeError, TypeError):
        raise SettingsError(
            f"{path} does not have the shape of a hooks file, so it was left as it is."
        ) from None
    indent = re.search(r"(?m)^[ \t]+", text)
    return settings, indent[0] if indent else "  "


def _write(path: Path, settings: dict[str, Any], indent: str) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        path.touch()  # So that a new file has the usual mode, as a project's files do.
        with replacing(path) as file:
            print(json.dumps(settings, indent=indent, ensure_ascii=False), file=file)
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}.") from error
