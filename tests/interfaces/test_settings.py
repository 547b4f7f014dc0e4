import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from claude_flow import AgentExecutor, InvalidInputError, ProviderManager, SettingsError
from claude_flow import createProviderManager as create
from tests.support import query


@pytest.fixture
def path():
    path = ProviderManager().path
    path.parent.mkdir(exist_ok=True)
    return path


def execution(**settings):
    return json.dumps({"claude-flow": {"execution": settings}}, indent=1)


def test_the_js_methods_and_their_defaults():
    manager = create()
    assert (manager.getDefaultProvider(), manager.getOptimizationStrategy()) == (
        "anthropic",
        "balanced",
    )
    assert manager.getProviderConfig("nope") is None
    assert not manager.path.exists()

    manager.setDefaultProvider("gemini")
    manager.configureProvider("gemini", {"apiKey": "a-secret-value"})
    manager.setReasoningBankEnabled(True)
    manager.configureReasoningBank({"retrievalK": 5})
    fresh = create()
    assert (fresh.getDefaultProvider(), fresh.getProviderConfig("gemini").apiKey) == (
        "gemini",
        "a-secret-value",
    )
    assert {
        "enabled": True,
        "retrievalK": 5,
        "consolidateEvery": 20,
    }.items() <= fresh.getReasoningBankConfig().items()
    assert "a-secret-value" not in repr(fresh.listProviders())
    assert fresh.path.stat().st_mode & 0o777 == 0o600


def test_other_keys_the_symlink_and_the_mode_survive(path, project):
    real = project / "dotfiles.json"
    document = {"theme": "雪", "claude-flow": {"other": 1, "execution": {"future": [1]}}}
    real.write_text(json.dumps(document))
    real.chmod(0o640)
    path.symlink_to(real)
    ProviderManager().set_default_provider("ollama")
    document["claude-flow"]["execution"]["defaultProvider"] = "ollama"
    assert json.loads(real.read_text()) == document
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_concurrent_changes_all_land():
    names = ["anthropic", "openai", "openrouter", "gemini", "ollama", "onnx"]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda name: ProviderManager().configure_provider(name, model="m"), names))
    assert [provider.model for provider in ProviderManager().list_providers()] == ["m"] * 6


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_are_fine(path, encoding):
    path.write_bytes(execution(defaultProvider="gemini").replace("\n", "\r\n").encode(encoding))
    assert ProviderManager().get_default_provider() == "gemini"


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "[]", '{"claude-flow": 5}', "[" * 100_000], ids=range(4)
)
def test_a_file_that_does_not_parse_is_never_overwritten_or_guessed_at(path, text, run):
    path.write_text(text)
    with pytest.raises(SettingsError, match=r"settings\.json"):
        ProviderManager().set_default_provider("gemini")
    assert path.read_text() == text
    assert run().error_kind == "config"


def test_a_wrong_value_is_named_by_its_key_and_can_be_mended(path, cli):
    path.write_text(execution(reasoningbank={"retrievalK": "many", "enabled": "yes"}))
    assert "claude-flow.execution.reasoningbank.retrievalK" in cli("config", code=1).stderr
    cli("config", "set", "reasoningbank.retrievalK", "4")
    cli("config", "unset", "reasoningbank.enabled")
    assert cli("config", "get", "reasoningbank.retrievalK").stdout == "4\n"
    with pytest.raises(InvalidInputError, match="defaultProvider"):
        ProviderManager().set_default_provider("olama")


def test_the_cli_never_shows_a_key(cli):
    outputs = [cli("config", "set", "providers.gemini.apiKey", "-", stdin="123456789\n").stdout]
    outputs += [cli("config").stdout, cli("config", "--json").stdout]
    assert ProviderManager().get_provider_config("gemini").api_key == "123456789"
    assert "123456789" not in "".join(outputs)


class TestTheExecutorObeys:
    @pytest.fixture(autouse=True)
    def fake(self, fake_agent, monkeypatch):
        monkeypatch.delenv("CLAUDE_FLOW_DB_PATH")

    def test_provider_model_and_disabled(self, run, fake_agent):
        changes = {"defaultProvider": "gemini", "providers.gemini.model": "g"}
        ProviderManager().update(changes | {"providers.ollama.enabled": False})
        assert [(r.provider, r.model) for r in (run(), run(model="h"))] == [
            ("gemini", "g"),
            ("gemini", "h"),
        ]
        assert "providers.ollama.enabled" in run(provider="ollama").error
        assert [call.option("--model") for call in fake_agent.calls] == ["g", "h"]

    def test_strategy(self, run, monkeypatch):
        ProviderManager().update({"optimization.strategy": "cost"})
        assert run().provider == "anthropic"  # No cheaper provider has a key.
        monkeypatch.setenv("GOOGLE_GEMINI_API_KEY", "dummy")
        assert (run().provider, run(provider="anthropic").provider) == ("gemini", "anthropic")

        ProviderManager().update({"optimization.strategy": "privacy"})
        assert run().provider == run(model="llama3.2").provider == "ollama"
        ProviderManager().update(
            {f"providers.{name}.enabled": False for name in ("ollama", "onnx")}
        )
        assert run().error_kind == "config"

    def test_reasoningbank(self, project):
        def run(task, **options):
            return AgentExecutor().execute(agent="coder", task=task, **options)

        def consolidations():
            return query(project / "my.db", "SELECT count(*) FROM consolidation_runs")[0][0]

        configure = ProviderManager().configure_reasoning_bank
        configure(enabled=True, database="my.db", retrievalK=1, consolidateEvery=2)
        counts = [
            run(f"Tune the {name} cache").memories_retrieved for name in ("page", "dns", "cpu")
        ]
        assert (counts, consolidations()) == ([0, 1, 1], 1)
        assert not run("Tune the cache", enable_memory=False).memory_enabled

        configure(minConfidence=0.9, autoConsolidate=False)
        assert [run("Tune the cache").memories_retrieved for _ in range(2)] == [0, 0]
        assert consolidations() == 1
