"""A run's options, settled against the settings and the environment before anything starts."""

import uuid
from dataclasses import dataclass

from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.agentic_flow.environment import KEYS, Access, find_access
from claude_flow.config import ExecutionConfig
from claude_flow.errors import InvalidInputError, SettingsError
from claude_flow.models import AgentExecutionOptions
from claude_flow.settings import ProviderManager

_ONNX_MODEL = "phi-4-mini-instruct"


@dataclass(frozen=True)
class Job:
    options: AgentExecutionOptions
    config: ExecutionConfig
    provider: str
    model: str
    access: Access
    task_id: str
    problem: str | None
    """Why the settings forbid this run."""


def make_job(options: AgentExecutionOptions, settings: ProviderManager, flow: AgenticFlow) -> Job:
    try:
        config, problem = settings.get_config(), None
    except SettingsError as error:
        config, problem = ExecutionConfig(), str(error)

    def access(provider: str) -> Access:
        return find_access(provider, flow.env, config.providers[provider].api_key, flow.cwd)

    provider: str = options.provider or config.default_provider
    strategy = config.optimization.strategy
    # A model's name belongs to one provider, so naming a model rules a strategy out. Except
    # privacy: a task must not leave the machine because its model was named.
    applies = strategy == "privacy" or (strategy != "balanced" and not options.model)
    if applies and not options.provider:
        suited = (
            name
            for name in (provider, *KEYS, "ollama", "onnx")
            if config.providers[name].enabled and config.providers[name].priority == strategy
            if name not in KEYS or access(name).source
        )
        provider = next(suited, provider)
        if strategy == "privacy" and config.providers[provider].priority != strategy:
            problem = "The strategy is privacy, but no enabled provider has that priority."
    if not config.providers[provider].enabled:
        problem = f"{provider} is disabled: providers.{provider}.enabled in {settings.path}."

    if provider == "onnx" and options.model:
        raise InvalidInputError("model: onnx always runs Phi-4-mini, so it takes no model.")
    if provider == "anthropic" and (options.temperature or 0) > 1:
        raise InvalidInputError("temperature: anthropic takes 0 to 1.")
    model = _ONNX_MODEL if provider == "onnx" else options.model or config.providers[provider].model
    task_id = options.memory_task_id or f"task-{uuid.uuid4().hex[:12]}"
    return Job(options, config, provider, model or "", access(provider), task_id, problem)
