"""Real models. Opt in with `tests/run -m ollama` or `-m llama`; see docs/architecture.md."""

import os
import socket
import subprocess
from contextlib import suppress
from urllib.request import urlopen

import pytest
from pydantic import BaseModel

from claude_flow import AgentExecutor
from tests.support import eventually, local_agent

HOST = os.environ.get("OLLAMA_HOST", "127.0.0.1:11434")
MODEL = os.environ.get("OLLAMA_MODEL", "smollm2:360m")
LLAMA_SERVER = os.environ.get("LLAMA_SERVER", "llama-server")
GGUF = os.environ.get("LLAMA_MODEL", "set LLAMA_MODEL to the path of a GGUF file")


@pytest.mark.ollama
def test_a_real_model_answers_and_stops_at_the_token_limit(agentic_flow, project):
    local_agent(project, "brief")
    executor = AgentExecutor(env={"OLLAMA_HOST": HOST})
    options = {"agent": "brief", "provider": "ollama", "model": MODEL, "temperature": 0}
    result = executor.execute(options, task="What is the capital of France?", enable_memory=True)
    assert "Paris" in result.raise_for_error().output
    assert (result.tokens > 0, result.cost, result.memory_learned) == (True, 0, True)
    assert executor.execute(options, task="Tell a long story", max_tokens=3).truncated


@pytest.mark.ollama
def test_a_prompt_that_ollama_would_cut_is_a_failure(agentic_flow, project):
    local_agent(project, "brief")
    options = {"agent": "brief", "provider": "ollama", "model": MODEL, "max_tokens": 1}
    result = AgentExecutor(env={"OLLAMA_HOST": HOST}).execute(options, task="One more. " * 10_000)
    assert result.error_kind == "too_large", result.error


@pytest.fixture
def llama_server():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [LLAMA_SERVER, "--model", GGUF, "--host", "127.0.0.1", "--port", str(port)]

    def is_ready():
        with suppress(OSError):
            return urlopen(f"http://127.0.0.1:{port}/health").status == 200

    with subprocess.Popen([*command, "--ctx-size", "4096"], stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_ready, seconds=120)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.mark.llama
def test_llama_server_answers_with_no_key_and_no_model_name(agentic_flow, project, llama_server):
    local_agent(project, "brief")
    executor = AgentExecutor()
    options = {"agent": "brief", "provider": "openai", "base_url": llama_server, "temperature": 0}
    result = executor.execute(options, task="What is the capital of France?")
    assert "Paris" in result.raise_for_error().output
    assert (result.tokens > 0, result.cost, result.warnings) == (True, 0, [])
    assert executor.execute(options, task="Tell a long story", max_tokens=3).truncated
    assert executor.execute(options, task="One more. " * 10_000).error_kind == "too_large"


@pytest.mark.ollama
def test_a_real_model_calls_a_tool_and_gives_a_typed_answer(agentic_flow, project):
    """The model needs a chat template with tools."""

    class City(BaseModel):
        name: str
        country: str

    def weather(city: str) -> str:
        """Get the weather in a city."""
        return "Hail"

    local_agent(project, "brief")
    executor = AgentExecutor(env={"OLLAMA_HOST": HOST})
    options = {"agent": "brief", "provider": "ollama", "model": MODEL, "temperature": 0}
    options |= {"max_tokens": 80, "max_turns": 3}
    typed = executor.execute(options, task="The capital of France?", output_type=City)
    assert typed.raise_for_error().parsed.name == "Paris"
    asked = "What is the weather in Oslo?"
    result = executor.execute(options, task=asked, tools=[weather])
    print(typed.output, result.tool_calls, result.output, result.error)
    assert result.tool_calls[0].arguments == {"city": "Oslo"}
