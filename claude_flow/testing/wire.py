"""A request and a response, and how each provider writes them on the wire."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

_MODEL = "scripted"
_TASK_LEAD = "\n\n---\n\nTask: "


@dataclass(frozen=True)
class Response:
    """What the scripted model does with one request."""

    text: str = ""
    status: int = 200
    """Any other status sends `text` as the error message."""
    ending: Literal["stop", "length", "cut", "hang"] = "stop"
    tokens: tuple[int, int] | None = (100, 20)
    """Input and output tokens to report."""
    headers: Mapping[str, str] = field(default_factory=dict)
    packet_size: int | None = None
    """Send this many bytes at a time, splitting events and characters."""


@dataclass(frozen=True)
class Request:
    """What reached the scripted model."""

    path: str
    headers: Mapping[str, str]
    body: Any
    prompt: str
    """Every message but the system prompt, as one text that ends with the task."""
    system: str


def as_one_prompt(turns: Sequence[str]) -> str:
    """Earlier turns go in front, so that a test finds recalled text wherever it travelled."""
    *earlier, last = turns
    if not earlier:
        return last
    return "\n\n".join(earlier) + ("\n\n" if _TASK_LEAD in last else _TASK_LEAD) + last


def read_request(path: str, headers: Mapping[str, str], body: Any) -> Request:
    if "contents" in body:
        turns = [each["parts"][0].get("text", "") for each in body["contents"]]
        system = body.get("systemInstruction", {"parts": [{"text": ""}]})["parts"][0]["text"]
    else:
        messages = body["messages"]
        turns = [each["content"] for each in messages if each["role"] != "system"]
        system = next((m["content"] for m in messages if m["role"] == "system"), body.get("system"))
    prompt = as_one_prompt(turns)
    return Request(path, {k.lower(): v for k, v in headers.items()}, body, prompt, system or "")


def events(path: str, response: Response) -> Iterator[str]:
    """Server-sent events. Each dialect gives those of the text, and those of a proper ending."""
    size = max(16, len(response.text) // 256)
    pieces = [response.text[i : i + size] for i in range(0, len(response.text), size)]
    dialect = _anthropic if "/messages" in path else _gemini if "/models/" in path else _openai
    start, end = dialect(pieces, response)
    for data in start + (end if response.ending in ("stop", "length") else []):
        name = f"event: {data['type']}\n" if "type" in data else ""
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        yield f"{name}data: {text}\n\n"


def _counts(response: Response, name: str, *keys: str | None) -> dict[str, Any]:
    """The input and output tokens, under the dialect's keys. A key of None leaves one out."""
    pairs = zip(keys, response.tokens or (), strict=False)
    return {name: {key: count for key, count in pairs if key}} if response.tokens else {}


def _anthropic(pieces: list[str], response: Response) -> tuple[list[Any], list[Any]]:
    message: dict[str, Any] = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": _MODEL,
        "content": [],
    }
    if response.tokens:
        message["usage"] = {"input_tokens": response.tokens[0], "output_tokens": 1}
    stop = {"stop_reason": "max_tokens" if response.ending == "length" else "end_turn"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}}
            for p in pieces
        ),
    ], [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop}
        | _counts(response, "usage", None, "output_tokens"),
        {"type": "message_stop"},
    ]


def _openai(pieces: list[str], response: Response) -> tuple[list[Any], list[Any]]:
    def chunk(*choices: dict[str, Any]) -> dict[str, Any]:
        about = {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": _MODEL,
        }
        return about | {"choices": [{"index": 0, **choice} for choice in choices]}

    usage = _counts(response, "usage", "prompt_tokens", "completion_tokens")
    if response.tokens:
        usage["usage"]["total_tokens"] = sum(response.tokens)
    return [chunk({"delta": {"content": piece}}) for piece in pieces], [
        chunk({"delta": {}, "finish_reason": response.ending}),
        chunk() | usage,
        "[DONE]",
    ]


def _gemini(pieces: list[str], response: Response) -> tuple[list[Any], list[Any]]:
    stop = {"finishReason": "MAX_TOKENS" if response.ending == "length" else "STOP"}
    usage = _counts(response, "usageMetadata", "promptTokenCount", "candidatesTokenCount")
    start = [{"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in pieces]
    return start, [{"candidates": [stop]} | usage]
