"""A scripted model on loopback that speaks the wire formats of all four remote providers."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self

from claude_flow.agentic_flow.environment import ENDPOINTS, KEYS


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
    system: str


Script = str | Response | Callable[[Request], str | Response]


class ScriptedProvider:
    """Answers with each script in turn, and repeats the last. Use it as a context manager."""

    def __init__(self, *scripts: Script) -> None:
        self.requests: list[Request] = []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.script(*scripts or ["Done."])

    def script(self, *scripts: Script) -> None:
        """Replace what is left to say."""
        self._scripts = list(scripts)

    @property
    def env(self) -> dict[str, str]:
        """Dummy keys, and endpoints that point every provider here."""
        url = f"http://127.0.0.1:{self._server.server_port}"
        keys = {name: f"dummy-{provider}-key" for provider, name in KEYS.items()}
        return keys | dict.fromkeys(ENDPOINTS.values(), url) | {"ANTHROPIC_AUTH_TOKEN": ""}

    def __enter__(self) -> Self:
        serve = self._serve

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                with contextlib.suppress(ConnectionError):
                    serve(self)

            def log_message(self, *args: Any, **kwargs: Any) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, http: BaseHTTPRequestHandler) -> None:
        raw = http.rfile.read(int(http.headers["content-length"]))
        request = _read_request(http.path, dict(http.headers), json.loads(raw))
        with self._lock:
            self.requests.append(request)
            script = self._scripts.pop(0) if len(self._scripts) > 1 else self._scripts[0]
        response = script(request) if callable(script) else script
        if isinstance(response, str):
            response = Response(response)

        ok = response.status == 200
        http.send_response(response.status)
        http.send_header("content-type", "text/event-stream" if ok else "application/json")
        for name, value in response.headers.items():
            http.send_header(name, value)
        http.end_headers()
        if not ok:
            http.wfile.write(json.dumps({"error": {"message": response.text}}).encode())
            return
        for event in _events(request.path, response):
            data = event.encode()
            size = response.packet_size or len(data)
            for start in range(0, len(data), size):
                http.wfile.write(data[start : start + size])
                if response.packet_size:
                    self._closing.wait(0.0002)  # Or the kernel joins the packets again.
        if response.ending == "hang":
            http.connection.settimeout(0.1)
            while not self._closing.is_set():
                with contextlib.suppress(TimeoutError):
                    if not http.connection.recv(1):
                        return


def _read_request(path: str, headers: Mapping[str, str], body: Any) -> Request:
    if "contents" in body:
        prompt = body["contents"][-1]["parts"][0]["text"]
        system = body.get("systemInstruction", {"parts": [{"text": ""}]})["parts"][0]["text"]
    else:
        *earlier, last = body["messages"]
        prompt, system = last["content"], earlier[0]["content"] if earlier else body.get("system")
    return Request(path, {k.lower(): v for k, v in headers.items()}, body, prompt, system or "")


def _events(path: str, response: Response) -> Iterator[str]:
    size = max(16, len(response.text) // 256)
    pieces = [response.text[i : i + size] for i in range(0, len(response.text), size)]
    dialect = _anthropic if "/messages" in path else _gemini if "/models/" in path else _openai
    start, end = dialect(pieces, response)
    for data in start + (end if response.ending in ("stop", "length") else []):
        name = f"event: {data['type']}\n" if "type" in data else ""
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        yield f"{name}data: {text}\n\n"


def _counts(response: Response, name: str, *keys: str | None) -> dict[str, Any]:
    pairs = zip(keys, response.tokens or (), strict=False)
    return {name: {key: count for key, count in pairs if key}} if response.tokens else {}


def _anthropic(pieces: list[str], response: Response) -> tuple[list[Any], list[Any]]:
    stop = {"stop_reason": "max_tokens" if response.ending == "length" else "end_turn"}
    return [
        {"type": "message_start", "message": _counts(response, "usage", "input_tokens")},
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
    return [{"choices": [{"delta": {"content": piece}}]} for piece in pieces], [
        {"choices": [{"delta": {}, "finish_reason": response.ending}]},
        {"choices": []} | _counts(response, "usage", "prompt_tokens", "completion_tokens"),
        "[DONE]",
    ]


def _gemini(pieces: list[str], response: Response) -> tuple[list[Any], list[Any]]:
    stop = {"finishReason": "MAX_TOKENS" if response.ending == "length" else "STOP"}
    usage = _counts(response, "usageMetadata", "promptTokenCount", "candidatesTokenCount")
    start = [{"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in pieces]
    return start, [{"candidates": [stop]} | usage]
