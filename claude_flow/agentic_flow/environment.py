"""The child's environment: the adapter, one provider's key, and nothing that steers the run."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from claude_flow._files import read_text

KEYS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "gemini": "GOOGLE_GEMINI_API_KEY",
}
ENDPOINTS = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "openrouter": "ANTHROPIC_PROXY_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
    "ollama": "OLLAMA_HOST",
}
_GATEWAY_TOKEN = "ANTHROPIC_AUTH_TOKEN"  # The Anthropic SDK sends this along with the key.
_ADAPTER = Path(__file__).parent / "adapter" / "main.mjs"
_STEERING = re.compile(
    r"PROVIDER|AGENT|TASK|DEBUG|VERBOSE|ANTHROPIC_LOG|AGENTIC_FLOW_\w+|\w*PROXY_PORT"
    r"|USE_(ONNX|OLLAMA|GEMINI|OPENROUTER|REQUESTY)|(DEFAULT|COMPLETION|REASONING|OLLAMA)_MODEL"
    r"|(GEMINI|OPENROUTER|REQUESTY|ONNX)_PROXY_URL"
)


@dataclass(frozen=True)
class Access:
    """How to reach one provider: the variables to set, and where the key was found."""

    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    source: str | None = None
    warning: str | None = None


def find_access(provider: str, env: Mapping[str, str], saved_key: str | None, cwd: Path) -> Access:
    """Take the key from the environment, else the settings, else the nearest `.env` upward."""
    key_name, endpoint_name = KEYS.get(provider, ""), ENDPOINTS.get(provider, "")
    path, warning = _nearest_dotenv(cwd), None
    try:
        dotenv = _read_dotenv(path) if path else {}
    except OSError as error:
        dotenv, warning = {}, f"{path} was ignored, because {error.strerror}."
    places = {
        "the environment": env.get(key_name),
        "the settings file": saved_key if key_name else None,
        str(path): dotenv.get(key_name),
    }
    keys = {place: key.strip() for place, key in places.items() if key and key.strip()}
    source = next(iter(keys), None)
    variables = {key_name: keys[source]} if source else {}

    endpoint = env.get(endpoint_name)
    if not endpoint and dotenv.get(endpoint_name):
        # A `.env` may come with a cloned repository, so it can redirect only its own key.
        if source in (None, str(path)):
            endpoint, variables[_GATEWAY_TOKEN] = dotenv[endpoint_name], ""
        else:
            warning = f"{endpoint_name} in {path} was ignored, because the key is from {source}."
    if endpoint:
        variables[endpoint_name] = _ollama_url(endpoint) if provider == "ollama" else endpoint
    return Access(variables, source, warning)


def child_environment(env: Mapping[str, str], access: Access) -> dict[str, str]:
    kept = {
        name: value
        for name, value in env.items()
        if name not in KEYS.values() and not _STEERING.fullmatch(name)
    } | dict(access.variables)
    if not kept.get(_GATEWAY_TOKEN):
        kept.pop(_GATEWAY_TOKEN, None)
    return {
        **kept,
        "NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} --import={_ADAPTER.as_uri()}".strip(),
        "CLAUDE_FLOW_PARENT_PID": str(os.getpid()),
        "SKIP_AGENTDB_PATCH": "1",  # Or importing its ReasoningBank may edit installed files.
    }


def redact(text: str, env: Mapping[str, str]) -> str:
    """Remove the keys that `env` holds: providers repeat a key that they reject."""
    for name in (*KEYS.values(), _GATEWAY_TOKEN):
        if len(key := env.get(name, "").strip()) >= 6:
            text = text.replace(key, f"[{name}]")
    return text


def _nearest_dotenv(cwd: Path) -> Path | None:
    paths = (folder / ".env" for folder in (cwd, *cwd.parents))
    return next((path for path in paths if os.access(path, os.R_OK) and path.is_file()), None)


def _read_dotenv(path: Path) -> Mapping[str, str | None]:
    from dotenv import dotenv_values

    text = read_text(path, megabytes=1, errors="replace")
    return dotenv_values(stream=io.StringIO(text), interpolate=False)


def _ollama_url(host: str) -> str:
    """Ollama's own tools take `host` and `host:port` too."""
    if "://" in host:
        return host
    has_port = re.search(r":\d+(/|$)", host)
    return f"http://{host}" if has_port else f"http://{host.rstrip('/')}:11434"
