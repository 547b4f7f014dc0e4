"""The manual runs, and leaves nothing out."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import click
import pytest

import claude_flow
from claude_flow.errors import ErrorKind
from claude_flow.settings.manager import KEYS
from tests.interfaces.surface import commands
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = sorted((ROOT / "tests/data/released").glob("*.txt"))  # The first manual's samples.
SAMPLE = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize(
    "path", [p for p in PAGES + RELEASED if SAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_samples_run_in_order(path, model, project, monkeypatch):
    model.script("CREATE TABLE shop_things (id INTEGER);")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    for language, code in SAMPLE.findall(path.read_text()):
        (project / "sample.py").write_text(code)
        tests = ["-m", "pytest"] if "def test_" in code else []
        command = ["bash", "-e"] if language == "bash" else [sys.executable, *tests]
        done = subprocess.run([*command, "sample.py"], capture_output=True, text=True)
        assert done.returncode == 0, code + done.stdout + done.stderr


def test_every_command_and_flag_is_documented():
    text = page("cli.md")
    for name, command in commands():
        assert f"`{name}" in text
        for option in command.params:
            if isinstance(option, click.Option):
                assert any(flag in text for flag in option.opts if flag.startswith("--")), option


def test_every_name_option_field_kind_and_setting_is_documented():
    manual = "".join(path.read_text() for path in PAGES)
    models = claude_flow.AgentExecutionOptions, claude_flow.AgentExecutionResult, claude_flow.Memory
    expected = [
        (manual, claude_flow.__all__),
        (page("python.md"), [field for model in models for field in model.model_fields]),
        (page("troubleshooting.md"), get_args(ErrorKind)),
        (page("settings.md"), [re.sub(r"^providers\.\w+", "providers.NAME", key) for key in KEYS]),
    ]
    assert [name for text, names in expected for name in names if f"`{name}" not in text] == []
    assert all(getattr(claude_flow, name) for name in claude_flow.__all__)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", path.read_text()):
        headings = re.findall(r"^#+ (.*)", (path.parent / file).read_text(), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
