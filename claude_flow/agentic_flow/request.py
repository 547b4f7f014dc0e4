"""What crosses to Node for one model call."""

from dataclasses import dataclass
from typing import Literal, TypedDict


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str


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
    reasoning: bool = False
    """The model is one of OpenAI's reasoning models, which name their token limit differently."""
    verbose: bool = False


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def assistant(text: str) -> Message:
    return {"role": "assistant", "content": text}
