import asyncio
import subprocess

import pytest

from claude_flow import AgentExecutor, AsyncAgentExecutor, ShRunner

HI = {"agent": "coder", "task": "Hi"}


def test_a_script_in_one_line_with_no_node(fake_agent, monkeypatch):
    monkeypatch.setenv("PATH", "")
    fake_agent.answer("One").fail("rate_limit").time_out(output="Tw").answer(
        lambda call: call.agent
    )
    results = [AgentExecutor().execute(HI) for _ in range(5)]
    assert [(r.output, r.error_kind) for r in results] == [
        ("One", None),
        ("", "rate_limit"),
        ("Tw", "timeout"),
        ("coder", None),
        ("coder", None),
    ]
    assert fake_agent.prompts == ["Hi"] * 5
    assert "coder" in asyncio.run(AsyncAgentExecutor().list_agents())


def test_no_executor_escapes_the_fake_but_other_programs_run(fake_agent):
    assert AgentExecutor(command="false", runner=ShRunner()).execute(HI).output == "Done."
    assert subprocess.run(["false"]).returncode == 1


def test_a_mistake_in_a_script_is_the_tests_failure(fake_agent):
    with pytest.raises(ValueError, match="rate_limit"):
        fake_agent.fail("ratelimit")
    fake_agent.answer(lambda call: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        AgentExecutor().execute(HI)


@pytest.mark.slow
def test_the_plugin_changes_nothing_for_tests_that_do_not_ask(pytester):
    pytester.makepyfile(
        """
        import os, subprocess, sys

        def test_before():
            assert not {"pydantic", "sh", "claude_flow.executor"} & set(sys.modules)

        def test_asks(fake_agent):
            assert "CLAUDE_FLOW_DB_PATH" in os.environ

        def test_after():
            assert "CLAUDE_FLOW_DB_PATH" not in os.environ
            assert subprocess.Popen.__module__ == "subprocess"
        """
    )
    pytester.runpytest_subprocess("-p", "no:anyio").assert_outcomes(passed=3)
