"""What crosses to Node for one model call. The keys of the dictionaries are the wire's."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict


class ToolResult(TypedDict):
    id: str
    name: str
    content: str
    error: bool


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str
    turn: NotRequired[Any]
    """A turn in which the model called tools, as its provider wants it back."""
    results: NotRequired[list[ToolResult]]


class ToolSpec(TypedDict):
    name: str
    description: str
    input_schema: dict[str, Any]


class OutputSchema(TypedDict):
    schema: dict[str, Any]
    strict: dict[str, Any] | None
    """The same in the subset that providers can enforce, if it can be said in that."""
    enforce: bool
    """False for a model that would refuse the request. The prompt states the schema in any case."""


@dataclass(frozen=True)
class Request:
    agent: str
    provider: str
    model: str
    messages: tuple[Message, ...]
    temperature: float | None = None
    max_tokens: int | None = None
    output_format: str | None = None
    system: str | None = None
    """Takes the place of the agent's system prompt."""
    instructions: str | None = None
    """Is added to the system prompt."""
    tools: tuple[ToolSpec, ...] | None = None
    output: OutputSchema | None = None
    reasoning: bool = False
    """The model is one of OpenAI's reasoning models, which name their token limit differently."""
    effort: str | None = None
    verbose: bool = False


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def assistant(text: str) -> Message:
    return {"role": "assistant", "content": text}
