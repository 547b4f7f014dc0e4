"""What calls cost, and the cap on a task's total."""

import threading
from functools import cache
from typing import Any

from claude_flow.agentic_flow.replies import Usage
from claude_flow.errors import AgentError
from claude_flow.executor.job import Job

_PRICE_LISTS = {"anthropic": "anthropic", "openrouter": "openrouter", "gemini": "google"}
_DEFAULT_MAX_TOKENS = 4096  # agentic-flow's
_BYTES_PER_TOKEN = 4


@cache
def _prices() -> Any:
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()
    return genai_prices


def price(provider: str, model: str, input_tokens: int, output_tokens: int) -> float | None:
    """US dollars at list price, or None for a model that is not listed. Local models are free."""
    if provider not in _PRICE_LISTS:
        return 0.0
    prices = _prices()
    usage = prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    try:
        return float(
            prices.calc_price(usage, model, provider_id=_PRICE_LISTS[provider]).total_price
        )
    except LookupError:
        return None


class Spending:
    """The running total of one task."""

    def __init__(self, job: Job) -> None:
        self.tokens: int | None = None
        self.cost: float | None = None
        self._job, self._last_cost = job, 0.0
        optimization = job.config.optimization
        self._cap = optimization.max_cost_per_task
        # The default cap stops further calls. Only a cap that the user set can refuse the first.
        self._strict = (
            self._cap is not None and "max_cost_per_task" in optimization.model_fields_set
        )

    def warm_up(self) -> None:
        """Load the price list, which takes longer than starting Node, while the model works."""
        if self._job.provider in _PRICE_LISTS and not _prices.cache_info().currsize:
            threading.Thread(target=_prices).start()

    def add(self, usage: Usage) -> None:
        cost = usage.cost
        if usage.input_tokens is not None and usage.output_tokens is not None:
            self.tokens = (self.tokens or 0) + usage.input_tokens + usage.output_tokens
            if cost is None:
                cost = self._price(usage.input_tokens, usage.output_tokens)
        self._last_cost = cost or 0
        if cost is not None:
            self.cost = (self.cost or 0) + cost

    def has_room(self) -> bool:
        """Whether a call like the last one would stay under the cap."""
        return self._cap is None or (self.cost or 0) + self._last_cost <= self._cap

    def allow(self, prompt: str, max_tokens: int | None) -> int | None:
        """The token limit for the next call. Raises if the cap leaves no room for it."""
        if self._cap is None:
            return max_tokens
        left = self._cap - (self.cost or 0)
        if not self.has_room():
            raise self._refusal(f"${self.cost:.4f} is spent, and another call")
        input_tokens = len(prompt.encode()) // _BYTES_PER_TOKEN
        wanted = max_tokens or _DEFAULT_MAX_TOKENS
        if not self._strict or (most := self._price(input_tokens, wanted)) is None or most <= left:
            return max_tokens
        least = self._price(input_tokens, 0) or 0
        affordable = int(wanted * (left - least) / (most - least)) if least < left else 0
        if affordable < min(wanted, 16):
            raise self._refusal("This call")
        return affordable

    def warning(self) -> str | None:
        if self._cap is not None and (self.cost or 0) > self._cap:
            return f"The run cost ${self.cost:.4f}, more than maxCostPerTask (${self._cap:g})."
        if self._strict and self.tokens and self.cost is None:
            return f"No price is known for {self._job.model}, so maxCostPerTask was not applied."
        return None

    def _price(self, input_tokens: int, output_tokens: int) -> float | None:
        return price(self._job.provider, self._job.model, input_tokens, output_tokens)

    def _refusal(self, subject: str) -> AgentError:
        message = f"{subject} would pass optimization.maxCostPerTask (${self._cap:g})."
        return AgentError(message, "cost_limit")
