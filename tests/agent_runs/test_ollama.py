"""A real model. Opt in with `tests/run -m ollama`; see docs/architecture.md."""

import os

import pytest

from claude_flow import AgentExecutor
from tests.support import local_agent

HOST = os.environ.get("OLLAMA_HOST", "127.0.0.1:11434")
MODEL = os.environ.get("OLLAMA_MODEL", "smollm2:360m")


@pytest.mark.ollama
def test_a_real_model_answers_and_stops_at_the_token_limit(agentic_flow, project):
    local_agent(project, "brief")
    executor = AgentExecutor(env={"OLLAMA_HOST": HOST})
    options = {"agent": "brief", "provider": "ollama", "model": MODEL, "temperature": 0}
    result = executor.execute(options, task="What is the capital of France?", enable_memory=True)
    assert "Paris" in result.raise_for_error().output
    assert (result.tokens > 0, result.cost, result.memory_learned) == (True, 0, True)
    assert executor.execute(options, task="Tell a long story", max_tokens=3).truncated
