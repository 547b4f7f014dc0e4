"""The adapter's reading of replies, in Node, without agentic-flow."""

import json
import subprocess
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT

ADAPTER = (ROOT / "claude_flow/agentic_flow/adapter").as_uri()
SPLIT = f"""
import {{ createInterface }} from 'node:readline';
import {{ eventSplitter }} from '{ADAPTER}/sse.mjs';
for await (const line of createInterface({{ input: process.stdin }})) {{
  const split = eventSplitter();
  const events = JSON.parse(line).flatMap((hex) => split(Buffer.from(hex, 'hex')));
  console.log(JSON.stringify([...events, ...split()]));
}}"""
READ = f"""
import {{ readAnswer }} from '{ADAPTER}/answer.mjs';
import {{ fail, finish }} from '{ADAPTER}/protocol.mjs';
import {{ PROVIDERS }} from '{ADAPTER}/providers.mjs';
const [provider, type, chunks] = JSON.parse(process.argv[1]);
const body = ReadableStream.from(chunks.map((chunk) => Buffer.from(chunk)));
const response = new Response(body, {{ headers: {{ 'content-type': type }} }});
await readAnswer(response, PROVIDERS[provider]).then(finish, fail);"""


@pytest.fixture
def split():
    command = ["node", "--input-type=module", "--eval", SPLIT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:

        def ask(chunks):
            node.stdin.write(json.dumps([chunk.hex() for chunk in chunks]).encode() + b"\n")
            node.stdin.flush()
            return json.loads(node.stdout.readline())

        yield ask


line = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"))


@given(
    events=st.lists(st.lists(line, min_size=1, max_size=3), max_size=6),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    cuts=st.lists(st.integers(0, 300)),
)
def test_events_survive_any_cuts(split, events, newline, cuts):
    lines = [
        x for data in events for x in (": ping", "event: e", *(f"data: {d}" for d in data), "")
    ]
    wire = "".join(each + newline for each in lines).encode()
    edges = [0, *sorted(cuts), len(wire) + 300]
    chunks = [wire[start:end] for start, end in pairwise(edges)]
    assert split(chunks) == ["\n".join(data) for data in events]


def read(provider, *events, type="text/event-stream"):
    texts = [event if isinstance(event, str) else json.dumps(event) for event in events]
    chunks = [f"data:{text}\r\n\r\n" for text in texts] if "stream" in type else texts
    command = ["node", "--input-type=module", "--eval", READ, json.dumps([provider, type, chunks])]
    *texts, last = map(json.loads, subprocess.run(command, capture_output=True).stdout.splitlines())
    return "".join(event["text"] for event in texts), last


def delta(text, **more):
    return {"choices": [{"delta": {"content": text}, **more}]}


@pytest.mark.parametrize(
    ("provider", "events", "kind"),
    [
        ("anthropic", [{"type": "error", "error": {"type": "overloaded_error"}}], "overloaded"),
        ("anthropic", [{"delta": {"stop_reason": "refusal"}}], "refused"),
        (
            "openrouter",
            [delta("a"), {"error": {"code": 429, "message": "m"}}, "[DONE]"],
            "rate_limit",
        ),
        ("openrouter", [delta("a", finish_reason="error"), "[DONE]"], "server"),
        ("openrouter", [delta("a", finish_reason="content_filter")], "refused"),
        (
            "ollama",
            [delta("a"), "{broken", delta("b", finish_reason="stop"), "[DONE]"],
            "incomplete",
        ),
        ("gemini", [{"promptFeedback": {"blockReason": "SAFETY"}}], "refused"),
    ],
)
def test_failures_inside_a_200_reply(provider, events, kind):
    assert read(provider, *events)[1]["kind"] == kind


def test_a_character_split_between_events_is_joined_and_a_reported_cost_kept():
    usage = {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 2, "cost": 0.25}}
    text, last = read("openrouter", delta("\ud83d"), delta("\ude00"), usage, "[DONE]")
    assert (text, last["usage"]) == ("😀", {"inputTokens": 1, "outputTokens": 2, "cost": 0.25})


def test_gemini_parts_are_joined_and_thoughts_are_billed_but_not_shown():
    parts = [{"text": "hm", "thought": True}, {"text": "a"}, {"text": "b"}]
    usage = {"promptTokenCount": 1, "candidatesTokenCount": 2, "thoughtsTokenCount": 4}
    candidate = {"content": {"parts": parts}, "finishReason": "STOP"}
    text, last = read("gemini", {"candidates": [candidate], "usageMetadata": usage})
    assert (text, last["usage"]["outputTokens"]) == ("ab", 6)


def test_the_onnx_proxy_answers_in_one_document():
    message = {"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    text, last = read("onnx", message, type="application/json")
    assert (text, last["event"]) == ("Hi", "done")
