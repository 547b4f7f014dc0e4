"""What a run's calls cost, and the cap on their total."""

from functools import cache
from types import ModuleType

from claude_flow._fork import no_fork
from claude_flow.agentic_flow.events import Usage
from claude_flow.errors import AgentError
from claude_flow.executor.job import Target
from claude_flow.settings.config import Optimization

_PRICE_LISTS = {"gemini": "google"}  # Where the name differs from ours.
_DEFAULT_MAX_TOKENS = 4096  # agentic-flow's
_FEWEST_USEFUL_TOKENS = 16
_BYTES_PER_TOKEN = 4


@cache
def _prices() -> ModuleType:
    with no_fork():
        import genai_prices
        from genai_prices.data_snapshot import get_snapshot

        get_snapshot()
    return genai_prices


def list_price(provider: str, model: str, usage: Usage) -> float | None:
    """US dollars, or None for a model that is not listed or counts that do not add up."""
    prices, counts = _prices(), usage.model_dump(exclude={"cost"}, exclude_none=True)
    name, price_list = model.removeprefix("models/"), _PRICE_LISTS.get(provider, provider)
    try:
        with no_fork():  # Its first call imports more of the library.
            price = prices.calc_price(prices.Usage(**counts), name, provider_id=price_list)
    except (LookupError, ValueError):
        return None
    return float(price.total_price)


class Budget:
    """The running total of one run."""

    def __init__(self, target: Target, settings: Optimization, max_cost: float | None) -> None:
        self.tokens: int | None = None
        self.cost: float | None = None
        self._target, self._last_cost = target, 0.0
        self._cap = settings.max_cost_per_task if max_cost is None else max_cost
        self.cap_name = "maxCostPerTask" if max_cost is None else "max_cost"
        # The default cap stops further calls. Only a cap that the user set can refuse the first.
        is_chosen = max_cost is not None or "max_cost_per_task" in settings.model_fields_set
        self._strict = self._cap is not None and is_chosen

    def load_prices(self) -> None:
        """The first time, this takes about as long as starting Node."""
        if not self._target.is_free:
            _prices()

    def add(self, usage: Usage) -> None:
        cost = usage.cost
        if usage.input_tokens is not None and usage.output_tokens is not None:
            self.tokens = (self.tokens or 0) + usage.input_tokens + usage.output_tokens
            if cost is None:
                cost = self._price(usage)
        self._last_cost = cost or 0
        if cost is not None:
            self.cost = (self.cost or 0) + cost

    def has_room(self) -> bool:
        """Whether a call like the last one would stay under the cap."""
        return self._cap is None or (self.cost or 0) + self._last_cost <= self._cap

    def allow(self, prompt: str, max_tokens: int | None) -> int | None:
        """The token limit for the next call. Raises if the cap leaves no room for it."""
        if not self.has_room():
            raise self._refusal(f"${self.cost:.4f} is spent, and another call")
        if self._cap is None or not self._strict:
            return max_tokens
        left, wanted = self._cap - (self.cost or 0), max_tokens or _DEFAULT_MAX_TOKENS
        input_tokens = len(prompt.encode()) // _BYTES_PER_TOKEN
        most = self._price(Usage(input_tokens=input_tokens, output_tokens=wanted))
        if most is None or most <= left:
            return max_tokens
        least = self._price(Usage(input_tokens=input_tokens, output_tokens=0)) or 0
        affordable = int(wanted * (left - least) / (most - least)) if least < left else 0
        if affordable < min(wanted, _FEWEST_USEFUL_TOKENS):
            raise self._refusal("This call")
        return affordable

    def warning(self) -> str | None:
        if self._cap is not None and (self.cost or 0) > self._cap:
            return f"The run cost ${self.cost:.4f}, more than {self.cap_name} (${self._cap:g})."
        if self._strict and self.tokens and self.cost is None:
            return (
                f"No price is known for {self._target.model}, so {self.cap_name} was not applied."
            )
        return None

    def _price(self, usage: Usage) -> float | None:
        target = self._target
        return 0.0 if target.is_free else list_price(target.provider, target.model, usage)

    def _refusal(self, subject: str) -> AgentError:
        message = f"{subject} would pass {self.cap_name} (${self._cap:g}). `--max-cost` raises it."
        return AgentError(message, "cost_limit")
