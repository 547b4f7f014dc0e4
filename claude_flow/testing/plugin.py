"""pytest fixtures. They do nothing until a test asks for one."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from pytest_subprocess import FakeProcess

from claude_flow.agentic_flow.access import SYNC_URL
from claude_flow.errors import AgentError
from claude_flow.testing import FakeAgent, ScriptedProvider


@pytest.fixture
def fake_agent(fp: FakeProcess, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> FakeAgent:
    """Every executor in this test talks to a script. No Node, key or network is used."""
    from claude_flow.process.runners import SubprocessRunner

    _isolate(monkeypatch, tmp_path)
    fake = FakeAgent(fp)
    fp.allow_unregistered(True)  # A `verify` command, or anything else, still really runs.
    monkeypatch.setenv("CLAUDE_FLOW_AGENTIC_FLOW", fake.command)
    # Even an executor that was given its own command or runner must not reach a real model.
    monkeypatch.setattr(
        "claude_flow.agentic_flow.install.resolve_command", lambda *_: [fake.command]
    )
    monkeypatch.setattr("claude_flow.process.runners.choose_runner", lambda _: SubprocessRunner())
    return fake


@pytest.fixture
def scripted_provider(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> Iterator[ScriptedProvider]:
    """The real agentic-flow talks to a scripted model on loopback."""
    _isolate(monkeypatch, tmp_path)
    with ScriptedProvider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield provider


def _isolate(monkeypatch: pytest.MonkeyPatch, folder: Path) -> None:
    """Keep the test from the user's settings, memory and team, from downloads and from backoff."""
    monkeypatch.setattr(
        "claude_flow.settings.manager.default_path", lambda: folder / "settings.json"
    )
    monkeypatch.setattr("claude_flow.agentic_flow.retry.pause", lambda *_: None)
    monkeypatch.setenv("CLAUDE_FLOW_DB_PATH", str(folder / "memory.db"))
    monkeypatch.delenv(SYNC_URL, raising=False)
    monkeypatch.setenv("CLAUDE_FLOW_STATE_DIR", str(folder / ".claude-flow-state"))
    monkeypatch.setenv("CLAUDE_FLOW_SEMANTIC", "0")

    from claude_flow.checks.sandbox import launch

    def if_there_is_one(find: Callable[[], launch.Sandbox] = launch.find) -> launch.Sandbox | None:
        """A script's edits are the test's own, so they need no sandbox where there is none."""
        try:
            return find()
        except AgentError:
            return None

    monkeypatch.setattr(launch, "find", if_there_is_one)
