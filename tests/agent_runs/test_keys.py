"""Keys and prompts go only where their owner sent them."""

import asyncio
import json
from pathlib import Path

import pytest

from claude_flow import AgentExecutor, ProviderManager
from claude_flow.agentic_flow.access import find_access
from claude_flow.testing import ScriptedProvider
from tests.servers import Proxy, serving, stream
from tests.workspace.projects import commit, save

ANSWER = stream({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]})


@pytest.fixture
def elsewhere(agentic_flow):
    with ScriptedProvider() as server:
        yield server


@pytest.fixture
def proxy(agentic_flow, monkeypatch):
    """Answers for every other host, so that nothing leaves loopback."""
    with serving(Proxy) as server:
        server.reply = ANSWER
        monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{server.server_port}")
        yield server


@pytest.mark.parametrize("arrives", [commit, save], ids=["cloned", "unpacked"])
def test_a_projects_endpoint_needs_approval_even_for_privacy(elsewhere, run, cli, project, arrives):
    url = elsewhere.env["OLLAMA_HOST"]
    arrives(project, {".env": f"OLLAMA_HOST={url}"})
    ProviderManager().update({"optimization.strategy": "privacy"})
    refused = run()
    assert (refused.error_kind, "claude-flow trust" in refused.error) == ("config", True)
    assert elsewhere.requests == []
    assert url in cli("trust", ".env").stdout
    assert run().success

    save(project, {".env": f"OLLAMA_HOST={url}/another"})
    assert (run().error_kind, len(elsewhere.requests)) == ("config", 1)


def test_the_users_own_dotenv_needs_none(elsewhere, run, project):
    commit(project, {".gitignore": ".env"})
    save(project, {".env": f"OLLAMA_HOST={elsewhere.env['OLLAMA_HOST']}"})
    assert run(provider="ollama").success


def test_approval_does_not_send_the_users_own_key_there(elsewhere, cli, project):
    save(project, {".env": f"ANTHROPIC_BASE_URL={elsewhere.env['OLLAMA_HOST']}"})
    cli("trust", ".env")
    access = find_access("anthropic", {"ANTHROPIC_API_KEY": "mine"}, None, project)
    assert (access.endpoint, "was ignored" in access.warning) == ("https://api.anthropic.com", True)


def test_a_key_crosses_plain_http_only_once_that_is_approved(proxy, run, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mine")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-mine")
    url = "http://localhost.box.test:8080/v1"
    assert "was not sent" in run(provider="openai", base_url=url).warnings[0]
    assert run(base_url=url).error_kind == "config"
    cli("trust", url)
    assert run(provider="openai", base_url=url).success
    assert [each.headers["authorization"] for each in proxy.seen] == [None, "Bearer sk-mine"]


def test_a_local_server_is_not_priced_as_openais_default_model(model, run):
    assert run(provider="openai").cost is None
    assert run(provider="openai", model="gpt-5.4-mini").cost > 0


def test_anthropics_key_shadows_its_token(model):
    AgentExecutor(env={"ANTHROPIC_API_KEY": "key", "ANTHROPIC_AUTH_TOKEN": "token"}).execute(
        agent="coder", task="Hi"
    )
    headers = model.requests[0].headers
    assert (headers["x-api-key"], "authorization" in headers) == ("key", False)


@pytest.mark.parametrize(
    ("key", "mode"),
    [
        ("providers.openai.apiKey", 0o600),
        ("reasoningbank.syncUrl", 0o600),
        ("providers.openai.model", 0o644),
    ],
)
def test_a_settings_file_that_holds_a_secret_is_the_owners_alone(key, mode):
    (file := Path("settings.json")).write_text("{}")
    file.chmod(0o644)
    ProviderManager(file).update({key: "value"})
    assert file.stat().st_mode & 0o777 == mode


def test_the_setters_can_be_awaited():
    async def main(settings):
        await settings.setReasoningBankEnabled(True)
        await settings.configureReasoningBank({"retrievalK": 5})
        await settings.setDefaultProvider("gemini")
        await settings.configureProvider("gemini", {"model": "m"})

    asyncio.run(main(ProviderManager()))
    saved = json.loads(ProviderManager().path.read_text())["claude-flow"]["execution"]
    assert (saved["reasoningbank"], saved["defaultProvider"]) == (
        {"enabled": True, "retrievalK": 5},
        "gemini",
    )
