"""Finding and reading agent files, through the real agentic-flow."""

import os
from pathlib import Path

import pytest

from claude_flow import AgentExecutor
from tests.support import local_agent

pytestmark = pytest.mark.usefixtures("transport")


def test_only_agents_that_can_run_are_listed(agentic_flow, project):
    local_agent(project, "mine")
    executor = AgentExecutor()
    assert len(executor.list_agents("package")) == 68 + 4  # agentic-flow's, and ours.
    assert executor.list_agents("local") == ["mine"]
    assert executor.get_agent_info("mine").system_prompt == "Answer briefly."
    assert executor.get_agent_info("nope") is None


def test_a_misspelt_agent_gets_suggestions_and_skipped_files_are_explained(model, project):
    local_agent(project, "broken").write_text("no header")
    result = AgentExecutor().execute(agent="codr", task="Hi")
    assert (result.error_kind, model.requests) == ("unknown_agent", [])
    assert "Did you mean coder?" in result.error
    assert "broken.md was skipped" in result.error


def test_a_broken_override_is_a_warning(model, project, run):
    local_agent(project, "coder").write_text("---\nname: coder\n---\nMine")
    assert "coder.md was skipped" in run().warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_agent_saved_on_windows_runs(model, project, encoding):
    text = "\r\n--- \r\nname: mine \r\ndescription: |\r\n  Two\r\n  lines\r\n---\r\nBe bréf.\r\n"
    local_agent(project, "mine").write_bytes(text.encode(encoding))
    assert AgentExecutor().execute(agent="mine", task="Hi").success
    assert model.requests[0].system == "Be bréf."
    assert AgentExecutor().get_agent_info("mine").description == "Two lines"


def test_the_nearest_agent_wins_up_to_the_repository_then_the_home(model, project):
    def prompt(agent):
        result = AgentExecutor(cwd=project / "src/deep").execute(agent=agent, task="Hi")
        return model.requests[-1].system if result.success else result.error_kind

    for folder in ("src/deep", ".git"):
        (project / folder).mkdir(parents=True)
    local_agent(project.parent, "outside")
    local_agent(Path.home(), "personal", "Home")
    for folder in (Path.home(), project, project / "src"):
        local_agent(folder, "coder", folder.name)
        assert prompt("coder") == folder.name
    assert (prompt("personal"), prompt("outside")) == ("Home", "unknown_agent")
    assert AgentExecutor(cwd=project / "src").list_agents("local") == ["coder", "personal"]


@pytest.mark.parametrize(
    ("header", "description"),
    [
        ("name: mine\ndescription:\n  Wrapped onto\n  two lines", "Wrapped onto two lines"),
        ("name: mine # a note\ndescription: Starts here\n  and goes on", "Starts here and goes on"),
        ('"name": \'mine\'\ndescription: "Says \\"hi\\""\ntools:\n  - Read', 'Says "hi"'),
        ("name: mine\ndescription: Use it when: the build fails", "Use it when: the build fails"),
        ("name: mine\ndescription: [beta]", "[beta]"),
        ("name: mine\ndescription: First\ndescription: Second", "Second"),
    ],
)
def test_a_header_is_yaml_or_else_lines(agentic_flow, project, header, description):
    local_agent(project, "mine").write_text(f"---\n{header}\n---\nBody")
    agent = AgentExecutor().get_agent_info("mine")
    assert (agent.description, agent.system_prompt) == (description, "Body")


def test_an_edit_applies_to_the_next_call_though_size_and_time_are_the_same(model, project, run):
    for text in ("One", "Two"):
        os.utime(local_agent(project, "coder", text), (0, 0))
        run()
    local_agent(project, "coder").unlink()
    run()
    assert [request.system[:6] for request in model.requests] == ["One", "Two", "# Code"]


def test_a_dangling_link_hides_no_agent(model, project, run):
    (local_agent(project, "coder", "Mine").parent / ".#coder.md").symlink_to("nowhere")
    assert (run().warnings, model.requests[0].system) == ([], "Mine")


def test_a_relative_config_folder_is_each_calls_own(model, project):
    for name in "ab":
        local_agent(project / name / "own", "coder", name)
        executor = AgentExecutor(cwd=name, env={"CLAUDE_CONFIG_DIR": "own/.claude"})
        executor.execute(agent="coder", task="Hi")
    assert [request.system for request in model.requests] == ["a", "b"]
