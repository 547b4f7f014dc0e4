"""Keys, endpoints, proxies and certificates, through the real agentic-flow."""

import ssl

import pytest
import trustme

from claude_flow import AgentExecutor, InvalidInputError
from claude_flow.agentic_flow.access import CREDENTIALS, PROVIDERS, find_access
from claude_flow.agentic_flow.proxy import proxy_for
from claude_flow.testing import Response
from tests.servers import Proxy, Raw, serving, stream

ANSWER = stream({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}, "[DONE]")


@pytest.fixture
def ask(model, transport, monkeypatch):
    for name in CREDENTIALS:
        monkeypatch.delenv(name, raising=False)

    def ask(provider, base_url=None, **env):
        options = {"agent": "coder", "task": "Hi", "provider": provider, "base_url": base_url}
        return AgentExecutor(env=env).execute(options)

    return ask


@pytest.mark.parametrize(
    ("provider", "env", "header", "value"),
    [
        ("gemini", {"GEMINI_API_KEY": "secret-1"}, "x-goog-api-key", "secret-1"),
        (
            "gemini",
            {"GEMINI_API_KEY": "b", "GOOGLE_API_KEY": "secret-1"},
            "x-goog-api-key",
            "secret-1",
        ),
        ("anthropic", {"ANTHROPIC_AUTH_TOKEN": "secret-1"}, "authorization", "Bearer secret-1"),
        ("ollama", {"OLLAMA_API_KEY": "secret-1"}, "authorization", "Bearer secret-1"),
        ("openai", {"OPENAI_API_KEY": "secret-1"}, "authorization", "Bearer secret-1"),
        (
            "anthropic",
            {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_CUSTOM_HEADERS": "A: b\r\nX-Gate: Key secret-1"},
            "x-gate",
            "Key secret-1",
        ),
    ],
)
def test_a_credential_is_sent_as_its_sdk_does_and_never_shown(
    ask, model, provider, env, header, value
):
    model.script(Response("secret-1 is wrong", 401))
    result = ask(provider, **env)
    assert model.requests[0].headers[header] == value
    assert ("x-api-key" in model.requests[0].headers) is ("ANTHROPIC_API_KEY" in env)
    assert ("is wrong" in result.error, "secret-1" in repr(result)) == (True, False)


def test_the_executors_key_beats_the_processs_under_any_name(ask, model, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "process")
    ask("gemini", GEMINI_API_KEY="tenant")
    assert model.requests[0].headers["x-goog-api-key"] == "tenant"


def test_a_local_server_needs_no_key_and_costs_nothing(ask, model):
    result = ask("openai", f"{model.env['OPENAI_BASE_URL']}/v1", OPENAI_BASE_URL="unused")
    assert (result.output, result.cost) == ("Done.", 0)
    assert "authorization" not in model.requests[0].headers
    assert model.requests[0].body["max_tokens"] == 4096


def test_openai_itself_needs_one(ask):
    result = ask("openai", OPENAI_BASE_URL="")
    assert (result.error_kind, "OPENAI_API_KEY" in result.error) == ("auth", True)


@pytest.mark.parametrize(
    ("provider", "tail", "path"),
    [
        ("anthropic", "/gateway/v1/", "/gateway/v1/messages"),
        ("ollama", "/v1", "/api/chat"),
        ("openai", "", "/v1/chat/completions"),
        (
            "openai",
            "/v1beta/openai/?api-version=1",
            "/v1beta/openai/chat/completions?api-version=1",
        ),
        ("openrouter", "/api/v1/", "/api/v1/chat/completions"),
        ("gemini", "/v1", "/v1/models/gemini-3.5-flash-lite:streamGenerateContent?alt=sse"),
    ],
)
def test_an_endpoint_may_name_its_version(ask, model, provider, tail, path):
    names = PROVIDERS[provider]
    ask(provider, model.env[names.endpoint] + tail, **{names.keys[0]: "k"})
    assert model.requests[0].path == path


@pytest.mark.parametrize(
    ("host", "url"),
    [
        (":11500", "http://127.0.0.1:11500"),
        ("box/ollama", "http://box:11434/ollama"),
        ("box:80/ollama", "http://box:80/ollama"),
        ("::1", "http://[::1]:11434"),
        ("https://box", "https://box"),
    ],
)
def test_ollama_host_as_ollama_reads_it(project, host, url):
    assert (
        find_access("ollama", {"OLLAMA_HOST": host}, None, project).variables["OLLAMA_HOST"] == url
    )


def test_base_url_must_be_a_url(run):
    with pytest.raises(InvalidInputError, match="must be a URL"):
        run(base_url="localhost:8080")


@pytest.fixture
def secure(project):
    """A provider behind TLS, whose issuer is in ca.pem."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", "provider.test").configure_cert(tls)
    authority.cert_pem.write_to_path(project / "ca.pem")
    with serving(Raw, tls) as server:
        server.reply = ANSWER
        yield server


def test_ssl_cert_file_is_trusted_by_that_call_alone(ask, secure):
    url = f"https://127.0.0.1:{secure.server_port}"
    assert ask("openai", url, SSL_CERT_FILE="ca.pem").output == "Hi"
    assert "set SSL_CERT_FILE" in ask("openai", url, SSL_CERT_FILE="").error
    assert ask("openai", url, SSL_CERT_FILE="gone.pem").error_kind == "config"


def test_a_proxy_tunnels_https_forwards_http_and_is_skipped_for_loopback(ask, secure):
    with serving(Proxy) as proxy:
        proxy.reply, address = ANSWER, f"http://me:p%40ss@127.0.0.1:{proxy.server_port}"
        env = {"HTTPS_PROXY": address, "http_proxy": address, "SSL_CERT_FILE": "ca.pem"}
        for url in (f"https://provider.test:{secure.server_port}", "http://provider.test", None):
            assert ask("openai", url, **env).error is None
    assert [(each.command, each.path) for each in proxy.seen] == [
        ("CONNECT", f"provider.test:{secure.server_port}"),
        ("POST", "http://provider.test/v1/chat/completions"),
    ]
    assert {each.headers["proxy-authorization"] for each in proxy.seen} == {"Basic bWU6cEBzcw=="}
    error = ask("openai", "https://provider.test", **env).error
    assert ("through the proxy" in error, "p%40ss" in error) == (True, False)


@pytest.mark.parametrize(
    ("url", "no_proxy", "direct"),
    [
        ("https://api.example.com", "", False),
        ("https://api.example.com", "other.org, .EXAMPLE.com", True),
        ("https://badexample.com", "example.com", False),
        ("https://example.com:8443", "example.com:8443", True),
        ("https://example.com:8443", "example.com:443", False),
        ("https://10.1.2.3", "10.0.0.0/8", True),
        ("https://example.com", "*", True),
        ("https://[::1]:1", "", True),
        ("https://localhost", "", True),
    ],
)
def test_no_proxy(url, no_proxy, direct):
    chosen = proxy_for(url, {"HTTPS_PROXY": "proxy:3128", "NO_PROXY": no_proxy})
    assert chosen == ("" if direct else "http://proxy:3128")
