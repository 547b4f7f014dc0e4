"""The shape of `claude-flow.execution` in the settings file, with its defaults."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, StrictFloat, field_validator

from claude_flow._model import Model
from claude_flow.memory import location
from claude_flow.models import Confidence, Count, Name, Provider, RetrievalK

Priority = Literal["cost", "quality", "speed", "privacy"]

_PROVIDERS: dict[str, dict[str, str]] = {
    "anthropic": {"model": "claude-sonnet-5-5", "priority": "quality"},
    "openrouter": {"model": "meta-llama/llama-3.1-8b-instruct", "priority": "cost"},
    "gemini": {"model": "gemini-3.5-flash-lite", "priority": "cost"},
    "ollama": {"model": "qwen2.5-coder:7b", "priority": "privacy"},
    "onnx": {"priority": "privacy"},
}


class ProviderConfig(Model):
    name: str
    model: Name | None = None
    api_key: str | None = Field(default=None, repr=False)
    enabled: StrictBool = True
    priority: Priority | None = None


class Optimization(Model):
    strategy: Literal["balanced", Priority] = "balanced"
    max_cost_per_task: Annotated[StrictFloat, Field(ge=0)] | None = 0.5


class ReasoningBankConfig(Model):
    enabled: StrictBool = False
    database: str = Field(default=location.DEFAULT, min_length=1)
    retrieval_k: RetrievalK = 3
    auto_consolidate: StrictBool = True
    consolidate_every: Count = 20
    min_confidence: Confidence = 0.5
    domains: list[str] = Field(default_factory=lambda: ["web", "api", "database", "security"])
    pii_scrubbing: StrictBool = True


class ExecutionConfig(Model):
    default_provider: Provider = "anthropic"
    providers: dict[str, ProviderConfig] = Field(default_factory=dict, validate_default=True)
    optimization: Optimization = Field(default_factory=Optimization)
    reasoningbank: ReasoningBankConfig = Field(default_factory=ReasoningBankConfig)

    @field_validator("providers", mode="before")
    @classmethod
    def _over_defaults(cls, saved: Any) -> Any:
        if not isinstance(saved, dict):
            return saved

        def merged(name: str, entry: Any) -> Any:
            if not isinstance(entry, dict):
                return entry
            given = {key: value for key, value in entry.items() if value is not None}
            return {"name": name, **_PROVIDERS.get(name, {}), **given}

        return {name: merged(name, saved.get(name, {})) for name in _PROVIDERS | saved}
