import os
import sys
from pathlib import Path

import pytest

from claude_flow.testing import Response
from tests.workspace.projects import CODE, TEST, commit


@pytest.fixture(autouse=True)
def programs_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # The inner pytest starts sooner.


@pytest.fixture
def repo(project):
    """A repository with one failing test."""
    return commit(project / "repo", {"calc.py": CODE, "test_calc.py": TEST})


@pytest.fixture
def work(model, run, repo):
    """Runs in `repo` through agentic-flow. A step is a tool's name and arguments, or a script."""

    def go(*steps, **options):
        scripts = [Response.calling(s[0], **s[1]) if isinstance(s, tuple) else s for s in steps]
        model.script(*scripts, "Done.")
        return run("Fix the failing test", **({"agent": "fixer", "workspace": repo} | options))

    return go
