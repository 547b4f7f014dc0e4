"""The faults of the bare CLI that the adapter exists for. A new version shows here what changed."""

import subprocess

import pytest

from claude_flow.agentic_flow import TESTED_VERSION
from claude_flow.testing import Response
from tests.support import local_agent


@pytest.fixture
def bare(agentic_flow, model):
    def invoke(*args):
        command = ["node", agentic_flow / "cli-proxy.js", *args]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return invoke


def test_the_pinned_version_is_the_tested_one(bare):
    assert bare("--version").stdout.strip() == f"agentic-flow v{TESTED_VERSION}"


def test_options_are_ignored_and_there_is_no_json(bare, model):
    done = bare(
        "--agent", "coder", "--task", "Hi", "--temperature", "0", "--max-tokens", "9", "--json"
    )
    assert model.requests[0].body["max_tokens"] == 4096
    assert "temperature" not in model.requests[0].body
    assert "═══" in done.stdout


@pytest.mark.parametrize("response", [Response("Hal", ending="cut"), Response("")])
def test_cut_and_empty_answers_pass_for_successes(bare, model, response):
    model.script(response)
    done = bare("--agent", "coder", "--task", "Hi")
    assert (done.returncode, "Completed" in done.stdout) == (0, True)


def test_it_retries_by_itself(bare, model):
    model.script(Response("", 429, headers={"retry-after-ms": "1"}), "Done.")
    bare("--agent", "coder", "--task", "Hi")
    assert len(model.requests) == 2


def test_an_agent_with_crlf_is_skipped(bare, project):
    path = local_agent(project, "windows-agent")
    assert "windows-agent" in bare("--list").stdout
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "windows-agent" not in bare("--list").stdout


def test_reasoningbank_has_no_retrieve(bare):
    done = bare("reasoningbank", "retrieve", "--json")
    assert (done.returncode, "USAGE" in done.stdout) == (0, True)
