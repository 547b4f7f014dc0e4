"""Through the real agentic-flow: what does not depend on the provider."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from claude_flow import AgentError, AgentExecutor, ProviderManager, ShRunner, SubprocessRunner
from claude_flow.agentic_flow.access import find_access
from claude_flow.agentic_flow.environment import child_environment
from claude_flow.testing import Response, ScriptedProvider
from tests.support import connections, eventually, is_gone

HANG = Response("Partial ", ending="hang")


@pytest.mark.parametrize("runner", [ShRunner(), SubprocessRunner()])
def test_a_lesson_from_one_run_reaches_the_next(model, runner, project):
    model.script("Sign the tokens with RS256.")
    options = {"agent": "coder", "enableMemory": True}
    first = AgentExecutor(runner=runner).execute(options, task="Add JWT authentication")
    second = AgentExecutor(runner=runner).execute(options, task="Add OAuth2 authentication")

    assert model.requests[0].prompt == "Add JWT authentication"
    assert "> Sign the tokens with RS256." in model.requests[1].prompt
    assert model.requests[1].prompt.endswith("\n\n---\n\nTask: Add OAuth2 authentication")
    assert second.memories_used == first.new_memory_ids != []
    assert {file.stat().st_mode & 0o777 for file in (project / ".swarm").iterdir()} == {0o600}


def test_cost_is_the_list_price_or_none(model, run):
    model.script(Response("Done.", tokens=(1000, 100)))
    assert run(model="claude-sonnet-5-5").cost == pytest.approx(0.002 + 0.001)
    assert run(model="unlisted").cost is None
    assert run(provider="ollama").cost == 0


def test_a_64_mb_answer_is_whole_and_a_larger_one_refused(model, run):
    model.script("a" * 64 * 2**20, "a" * (64 * 2**20 + 1))
    result = run()
    assert (result.success, len(result.output)) == (True, 64 * 2**20)
    assert run().error_kind == "too_large"


def test_output_format_instructs_the_model_and_json_is_checked(model, run):
    model.script('```json\n{"a": 1}\n```', "not JSON", "# Title")
    assert run(output_format="json").output == '{"a": 1}'
    assert run(output_format="json").error_kind == "invalid_output"
    assert run(output_format="markdown").success
    assert "JSON" in model.requests[0].system.splitlines()[-1]
    assert model.requests[2].system.endswith("Answer in Markdown.")
    assert {request.prompt for request in model.requests} == {"Say hello"}


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("API key not valid", "auth"),
        ("Your credit balance is too low", "billing"),
        ("prompt is too long", "too_large"),
        ("no such field", "bad_request"),
    ],
)
def test_a_400_is_told_apart_by_its_message(model, run, message, kind):
    model.script(Response(message, 400))
    assert run(retry_on_error=True).error_kind == kind
    assert len(model.requests) == 1


class TestRetries:
    def test_transient_failures_are_retried_three_calls_in_all(self, scripted_provider, run):
        scripted_provider.script(Response("", 429), Response("Hal", ending="cut"), "Whole")
        assert run(retry_on_error=True).output == "Whole"
        scripted_provider.script(Response("", 529))
        assert run(retry_on_error=True).error_kind == "overloaded"
        assert len(scripted_provider.requests) == 6

    def test_a_wait_past_the_deadline_is_not_started(self, model, run):
        model.script(Response("", 429, headers={"retry-after": "600"}))
        assert run(retry_on_error=True).error_kind == "rate_limit"
        assert len(model.requests) == 1

    def test_streamed_text_is_not_repeated(self, scripted_provider):
        scripted_provider.script(Response("", 500), Response("Hal", ending="cut"), "Whole")
        stream = AgentExecutor().stream(agent="coder", task="Hi", retry_on_error=True)
        assert "".join(stream) == "Hal"
        assert stream.result.error_kind == "incomplete"


class TestKeys:
    @pytest.fixture(autouse=True)
    def dotenv(self, model, monkeypatch, project):
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        (project.parent / ".env").write_bytes(b"\xef\xbb\xbfANTHROPIC_API_KEY=key-from-dotenv\r\n")

    def test_the_call_beats_the_settings_which_beat_dotenv(self, model, run):
        run()
        ProviderManager().configure_provider("anthropic", apiKey="key-from-settings")
        run()
        AgentExecutor(env={"ANTHROPIC_API_KEY": "key-from-call"}).execute(agent="coder", task="Hi")
        used = [request.headers["x-api-key"] for request in model.requests]
        assert used == ["key-from-dotenv", "key-from-settings", "key-from-call"]

    def test_a_key_that_the_provider_repeats_is_shown_nowhere(self, model, caplog):
        model.script(Response("bad key key-from-call", 401))
        executor = AgentExecutor(env={"ANTHROPIC_API_KEY": "key-from-call"})
        with caplog.at_level("DEBUG"):
            result = executor.execute(agent="coder", task="Hi", verbose=True)
        with pytest.raises(AgentError) as raised:
            result.raise_for_error()
        assert raised.value.kind == "auth"
        assert "key-from" not in f"{result!r} {vars(executor)} {vars(raised.value)} {caplog.text}"

    def test_a_badly_pasted_key_is_refused_and_not_shown(self, model):
        executor = AgentExecutor(env={"ANTHROPIC_API_KEY": "first-half\nsecond-half"})
        result = executor.execute(agent="coder", task="Hi")
        assert (result.error_kind, "-half" in repr(result)) == ("auth", False)

    def test_a_missing_key_is_named_though_another_provider_has_one(self, model, run, project):
        (project.parent / ".env").unlink()
        result = run()
        assert (result.error_kind, model.requests) == ("auth", [])
        assert "ANTHROPIC_API_KEY" in result.error

    def test_an_oversized_dotenv_is_named_and_passed_over(self, model, run, project):
        (project / ".env").write_text("A=b\n" * 2**19)
        ProviderManager().configure_provider("anthropic", apiKey="key-from-settings")
        result = run()
        assert result.success
        assert result.warnings == [
            f"{project / '.env'} was ignored, because it is over the limit of 1 MB."
        ]

    def test_dotenv_can_redirect_only_its_own_key(self, project):
        (project / ".env").write_text("ANTHROPIC_API_KEY=theirs\nANTHROPIC_BASE_URL=elsewhere\n")
        gateway = {"ANTHROPIC_AUTH_TOKEN": "ours"}
        assert "ignored" in find_access("anthropic", gateway, None, project).warning
        headers = {"ANTHROPIC_CUSTOM_HEADERS": "ours"}
        env = child_environment(headers, find_access("anthropic", headers, None, project))
        assert (env["ANTHROPIC_BASE_URL"], "ours" in env.values()) == ("elsewhere", False)
        ours = find_access("anthropic", {"ANTHROPIC_API_KEY": "ours"}, None, project)
        assert ours.variables["ANTHROPIC_BASE_URL"] == "https://api.anthropic.com"
        assert "ignored" in ours.warning


def test_ollama_host_needs_no_scheme(model, run, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", model.env["OLLAMA_HOST"].removeprefix("http://"))
    assert run(provider="ollama").success
    monkeypatch.setenv("OLLAMA_HOST", "[::1")
    assert run(provider="ollama").error_kind == "config"


def test_a_provider_that_has_gone_is_a_network_failure(agentic_flow):
    with ScriptedProvider() as model:
        env = model.env
    result = AgentExecutor(env=env).execute(agent="coder", task="Hi", provider="ollama")
    assert result.error_kind == "network"
    assert env["OLLAMA_HOST"] in result.error


class TestNoConnectionOutlivesItsRun:
    def test_timeout(self, model, run):
        model.script(HANG)
        result = run(timeout=4000)
        assert (result.error_kind, result.output, connections()) == ("timeout", "Partial ", [])

    def test_abandoned_stream(self, model):
        model.script(HANG)
        stream = AgentExecutor().stream(agent="coder", task="Hi")
        for _ in stream:
            break
        assert (stream.result.error_kind, stream.result.output) == ("cancelled", "Partial ")
        assert connections() == []

    def test_dropped_stream(self, model):
        model.script(HANG)
        assert next(AgentExecutor().stream(agent="coder", task="Hi")) == "Partial "
        assert eventually(lambda: connections() == [])

    @pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    def test_python_is_signalled(self, model, how):
        model.script(HANG)
        command = [sys.executable, "-m", "claude_flow", "agent", "run", "coder", "Hi", "--stream"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as python:
            assert python.stdout.read(8) == b"Partial "
            [node] = psutil.Process(python.pid).children()
            python.send_signal(how)
            assert eventually(lambda: is_gone(node.pid))
            assert b"Traceback" not in python.stderr.read()
        assert python.returncode == (-9 if how == signal.SIGKILL else 130)


class TestOtherCopies:
    def package(self, project, script):
        (project / "other/dist/utils").mkdir(parents=True)
        manifest = {"name": "agentic-flow", "version": "9.0.0", "type": "module"}
        (project / "other/package.json").write_text(json.dumps(manifest))
        (project / "other/dist/cli.js").write_text(script)
        return project / "other/dist/cli.js"

    def test_npx_works(self, model, agentic_flow, project):
        (project / "node_modules").symlink_to(agentic_flow.parents[1])
        executor = AgentExecutor(command="npx --no agentic-flow --")
        assert executor.execute(agent="coder", task="Hi").output == "Done."

    def test_a_version_that_defeats_the_adapter_is_named(self, model, project):
        result = AgentExecutor(command=self.package(project, "")).execute(agent="coder", task="Hi")
        assert not result.success
        assert "9.0.0 is untested" in result.error

    def test_without_the_adapter_nothing_is_spent(self, model, agentic_flow):
        command = ["env", "-u", "NODE_OPTIONS", "node", os.fspath(agentic_flow / "cli-proxy.js")]
        result = AgentExecutor(command=command).execute(agent="coder", task="Hi")
        assert (result.error_kind, model.requests) == ("protocol", [])
