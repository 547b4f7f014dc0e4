"""A run's options, settled against the settings and the environment before anything starts."""

import uuid
from dataclasses import dataclass

from claude_flow.agentic_flow.access import PROVIDERS, Access, find_access
from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.errors import Failure, InvalidInputError, SettingsError
from claude_flow.executor.memory_switch import MemorySwitch, RunMemory
from claude_flow.hooks import HooksManager
from claude_flow.known_models import DEFAULT_MODELS, ONNX_MODEL, Traits, traits_of
from claude_flow.options import AgentExecutionOptions
from claude_flow.settings.config import ExecutionConfig
from claude_flow.settings.manager import ProviderManager

_NEED_NO_KEY = ("ollama", "onnx")


@dataclass(frozen=True)
class Target:
    """The model that a run calls."""

    provider: str
    model: str
    access: Access
    traits: Traits
    is_free: bool
    named_by: str
    """Where the model's name came from, in words."""


@dataclass(frozen=True)
class Job:
    """A run that is ready to start."""

    options: AgentExecutionOptions
    config: ExecutionConfig
    target: Target
    flow: AgenticFlow
    hooks: HooksManager | None
    memory: RunMemory | None
    task_id: str
    refusal: Failure | None
    """Why the settings forbid this run."""


@dataclass(frozen=True)
class Planner:
    """What an executor was made with."""

    flow: AgenticFlow
    settings: ProviderManager
    hooks: HooksManager | None
    memory: MemorySwitch

    def plan(self, options: AgentExecutionOptions, *, sticky: bool = True) -> Job:
        """With `sticky`, a job that turns memory on leaves it on for later ones."""
        config, target, problem = self.settle(options)
        memory = self.memory.for_run(options, config.reasoningbank, sticky=sticky)
        return Job(
            options,
            config,
            target,
            self.flow,
            self.hooks,
            None if problem else memory,
            options.memory_task_id or f"task-{uuid.uuid4().hex[:12]}",
            Failure("config", problem) if problem else None,
        )

    def settle(self, options: AgentExecutionOptions) -> tuple[ExecutionConfig, Target, str | None]:
        """The settings, the model, and any reason not to run. Raises for invalid options."""
        try:
            config, problem = self.settings.get_config(), None
        except SettingsError as error:
            config, problem = ExecutionConfig(), str(error)
        provider = options.provider or self._by_strategy(options, config)
        chosen = config.providers[provider]
        wants_privacy = config.optimization.strategy == "privacy" and not options.provider
        if wants_privacy and chosen.priority != "privacy":
            problem = "The strategy is privacy, but no enabled provider has that priority."
        if not chosen.enabled:
            path = self.settings.path
            problem = f"{provider} is disabled: providers.{provider}.enabled in {path}."
        return config, self._target(provider, options, config), problem

    def _by_strategy(self, options: AgentExecutionOptions, config: ExecutionConfig) -> str:
        strategy, default = config.optimization.strategy, config.default_provider
        # A model's name or an endpoint belongs to one provider, so naming either rules a strategy
        # out. Except privacy: a task must not leave the machine because its model was named.
        is_specific = options.model or options.base_url
        if strategy == "balanced" or (is_specific and strategy != "privacy"):
            return default
        suited = (
            name
            for name in (default, *PROVIDERS, "onnx")
            if config.providers[name].enabled and config.providers[name].priority == strategy
            if name in _NEED_NO_KEY or self._access(name, config).source
        )
        return next(suited, default)

    def _target(
        self, provider: str, options: AgentExecutionOptions, config: ExecutionConfig
    ) -> Target:
        if provider == "onnx" and options.model:
            raise InvalidInputError("model: onnx always runs Phi-4-mini, so it takes no model.")
        if provider == "onnx" and options.base_url:
            raise InvalidInputError("base_url: onnx runs on this machine, so it takes no URL.")
        if provider == "anthropic" and (options.temperature or 0) > 1:
            raise InvalidInputError("temperature: anthropic takes 0 to 1.")

        saved = ONNX_MODEL if provider == "onnx" else config.providers[provider].model
        model = options.model or saved or ""
        is_default = not options.model and model == DEFAULT_MODELS.get(provider)
        named_by = f"providers.{provider}.model in {self.settings.path}"
        if options.model or is_default:
            named_by = f"the default for {provider}" if is_default else "the `model` option"
        access = self._access(provider, config, options.base_url)
        # A server that takes no key is the user's own. If it answers to OpenAI's default model, it
        # does so with whichever model it has loaded.
        own_server = provider == "openai" and access.source is None
        traits = Traits() if own_server and is_default else traits_of(model)
        return Target(
            provider, model, access, traits, own_server or provider in _NEED_NO_KEY, named_by
        )

    def _access(self, provider: str, config: ExecutionConfig, url: str | None = None) -> Access:
        saved_key = config.providers[provider].api_key
        return find_access(
            provider, self.flow.env, saved_key, self.flow.cwd, url, self.flow.overrides
        )
