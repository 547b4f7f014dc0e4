"""Replies as the vendors document them, byte for byte, through the real agentic-flow."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_flow.agentic_flow.access import PROVIDERS
from tests.servers import Raw, document, serving, stream


@pytest.fixture
def server(model, monkeypatch):
    with serving(Raw) as server:
        for names in PROVIDERS.values():
            monkeypatch.setenv(names.endpoint, f"http://127.0.0.1:{server.server_port}")
        yield server


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr("claude_flow.agentic_flow.retry.pause", lambda _, wait: waits.append(wait))
    return waits


@pytest.fixture
def answer(server, run):
    def answer(provider, reply, **options):
        server.reply = reply
        return run(provider=provider, **options)

    return answer


def delta(text, **more):
    return {"choices": [{"delta": {"content": text}, **more}]}


def candidate(reason="STOP", parts=({"text": "Hi"},), **usage):
    return {"candidates": [{"content": {"parts": parts}, "finishReason": reason}]} | (
        {"usageMetadata": usage} if usage else {}
    )


def error(status, /, message="No.", headers=None, **more):
    return document({"error": {"message": message, **more}}, status, **headers or {})


def quota(name, delay):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": name}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    message = "You exceeded your current quota, please check your plan and billing details."
    return error(429, message, code=429, status="RESOURCE_EXHAUSTED", details=details)


@settings(max_examples=40)
@given(
    pieces=st.lists(st.text(st.characters(codec="utf-8")), max_size=6),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    cuts=st.lists(st.integers(0, 400)),
)
def test_text_survives_any_cuts(answer, pieces, newline, cuts):
    events = [json.dumps(delta(text), ensure_ascii=False) for text in ["A", *pieces]] + ["[DONE]"]
    lines = [each for data in events for each in (": ping", "event: e", f"data: {data}", "")]
    wire = newline.join(lines).encode()
    chunks = [wire[start:end] for start, end in pairwise([0, *sorted(cuts), len(wire) + 400])]
    assert answer("openai", (200, {}, chunks)).output == "".join(["A", *pieces])


RAW = json.dumps({"error": {"message": "prompt is too long: 300000 tokens"}})
FAILURES = {
    "overloaded in a stream": (
        "anthropic",
        stream({"type": "error", "error": {"type": "overloaded_error"}}),
        "overloaded",
    ),
    "a refusal": ("anthropic", stream({"delta": {"stop_reason": "refusal"}}), "refused"),
    "a blocked prompt": ("gemini", stream({"promptFeedback": {"blockReason": "OTHER"}}), "refused"),
    "a filter": ("openrouter", stream(delta("a", finish_reason="content_filter")), "refused"),
    "a bare error": ("openrouter", stream(delta("a", finish_reason="error"), "[DONE]"), "server"),
    "broken JSON": ("ollama", stream(delta("a"), "{broken", "[DONE]"), "incomplete"),
    "a refusal field": (
        "openai",
        stream({"choices": [{"delta": {"refusal": "No."}, "finish_reason": "stop"}]}),
        "refused",
    ),
    "a full context": (
        "openai",
        error(400, "request exceeds the available context size"),
        "too_large",
    ),
}


@pytest.mark.parametrize("case", FAILURES)
def test_kinds_of_failure(answer, case):
    provider, reply, kind = FAILURES[case]
    assert answer(provider, reply).error_kind == kind


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (
            error(400, "Provider returned error", metadata={"raw": RAW}),
            "too_large",
            "300000 tokens",
        ),
        (error(429, "Provider returned error", metadata={"raw": "Busy"}), "rate_limit", "Busy"),
        (
            error(403, metadata={"reasons": ["violence"], "flagged_input": "x"}),
            "refused",
            "violence",
        ),
        (error(403, "Key disabled"), "auth", "Key disabled"),
        (
            stream(
                delta("a"),
                delta("", finish_reason="error") | {"error": {"code": 429, "message": "Slow"}},
            ),
            "rate_limit",
            "Slow",
        ),
    ],
)
def test_openrouter_keeps_the_cause(answer, reply, kind, cause):
    result = answer("openrouter", reply)
    assert (result.error_kind, cause in result.error) == (kind, True)


@pytest.mark.parametrize(
    ("provider", "reply", "kind"),
    [
        (
            "anthropic",
            error(429, details={"error_code": "enforced_spend_limit_reached"}),
            "billing",
        ),
        ("anthropic", error(400, "You have reached your specified API usage limits."), "billing"),
        ("gemini", quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "26s"), "billing"),
        ("openai", error(429, type="insufficient_quota", code="insufficient_quota"), "billing"),
        ("openrouter", error(402), "billing"),
        (
            "openrouter",
            error(429, metadata={"raw": quota("APerDay", "1s")[2][0].decode()}),
            "billing",
        ),
        ("anthropic", error(500, headers={"x-should-retry": "false"}), "server"),
    ],
)
def test_what_cannot_succeed_costs_one_request(answer, server, waits, provider, reply, kind):
    result = answer(provider, reply, retry_on_error=True)
    assert (result.error_kind, len(server.seen), result.retry_after) == (kind, 1, None)


@pytest.mark.parametrize(
    ("provider", "reply", "seconds"),
    [
        ("gemini", quota("GenerateRequestsPerMinutePerProjectPerModel", "26s"), 26),
        ("openai", error(429, headers={"retry-after-ms": "2500", "retry-after": "3"}), 2.5),
        ("openrouter", error(402, headers={"retry-after": "7"}), 7),
        ("anthropic", error(409, headers={"x-should-retry": "true", "retry-after": "4"}), 4),
    ],
)
def test_a_wait_is_obeyed_and_reported(answer, waits, provider, reply, seconds):
    result = answer(provider, reply, retry_on_error=True)
    assert (waits, result.retry_after) == ([seconds] * 2, seconds * 1000)
    assert f"{seconds} s" in result.error


def test_a_character_split_between_events_is_joined(answer):
    assert answer("openrouter", stream(delta("\ud83d"), delta("\ude00"), "[DONE]")).output == "😀"


@pytest.mark.parametrize(("own_key", "cost"), [(False, 0.25), (True, 2.25)])
def test_openrouter_reports_its_cost_and_the_vendors(answer, own_key, cost):
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "cost": 0.25, "is_byok": own_key}
    usage["cost_details"] = {"upstream_inference_cost": 2}
    assert answer("openrouter", stream(delta("a"), {"usage": usage}, "[DONE]")).cost == cost


def test_cached_tokens_have_their_own_price(answer):
    """Dollars a million: 0.30 and 0.03 for Gemini; 2, 0.10 and 2.50 for Claude; 1 and 0.05."""
    reply = stream(candidate(promptTokenCount=1000, cachedContentTokenCount=900))
    result = answer("gemini", reply, model="models/gemini-3.5-flash-lite")
    assert result.cost == pytest.approx((100 * 0.3 + 900 * 0.03) / 1e6)

    usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}
    text = {"delta": {"text": "Hi", "stop_reason": "end_turn"}, "usage": {"output_tokens": 0}}
    result = answer("anthropic", stream({"message": {"usage": usage}}, text))
    assert (result.tokens, result.cost) == (1000, pytest.approx((20 + 90 + 225) / 1e6))

    usage = {"prompt_tokens": 1000, "completion_tokens": 0}
    usage["prompt_tokens_details"] = {"cached_tokens": 900}
    result = answer("openai", stream(delta("a"), {"usage": usage}, "[DONE]"), model="gpt-6.1-terra")
    assert result.cost == pytest.approx((100 + 45) / 1e6)


def test_gemini_thoughts_are_billed_but_not_shown(answer):
    parts = [{"text": "hm", "thought": True}, {"text": "a"}, {"text": "b"}]
    usage = {"promptTokenCount": 1, "candidatesTokenCount": 2, "thoughtsTokenCount": 4}
    result = answer("gemini", stream(candidate(parts=parts, **usage)))
    assert (result.output, result.tokens) == ("ab", 7)


def test_odd_usage_figures_do_not_spoil_the_answer(answer):
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "cost": {"total": 1}}
    usage["prompt_tokens_details"] = {"cached_tokens": -1}
    result = answer("openai", stream(delta("a", finish_reason="stop"), {"usage": usage}))
    assert (result.output, result.tokens, result.error) == ("a", 3, None)


def test_geminis_continuation_is_a_truncated_answer(answer):
    result = answer("gemini", stream(candidate("CONTINUATION")))
    assert (result.error_kind, result.truncated) == ("truncated", True)


def test_a_server_that_does_not_stream_is_understood(answer):
    reply = document({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]})
    assert answer("openai", reply).output == "Hi"


def test_a_redirect_is_followed_on_the_same_host_only(answer, model, server):
    here = f"{model.env['OPENAI_BASE_URL']}/v1/chat/completions"
    assert answer("openai", (307, {"location": here}, [])).output == "Done."
    result = answer("openai", (307, {"location": here.replace("127.0.0.1", "localhost")}, []))
    assert (result.error_kind, len(model.requests)) == ("config", 1)
