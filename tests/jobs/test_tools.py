"""The tool loop, through the real agentic-flow."""

import asyncio
import json
from datetime import date
from functools import partial

import pytest
from pydantic import Field

from claude_flow import AgentExecutor, AsyncAgentExecutor, InvalidInputError
from claude_flow.agentic_flow.access import PROVIDERS as VARIABLES
from claude_flow.testing import Response
from tests.agent_runs.test_vendors import assert_valid
from tests.servers import Raw, serving, stream
from tests.support import PROVIDERS


def look_up_order(number: int, since: date | None = None) -> dict:
    """Find an order.

    Args:
        number: As on the invoice.
    """
    return {"number": number, "total": 12.5, "since": since}


async def shout(json: str) -> str:
    """Say it louder."""
    await asyncio.sleep(0)
    return json.upper()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_parallel_calls_with_split_arguments(model, transport, run, provider):
    calls = [("look_up_order", {"number": 7, "since": "2026-01-02"}), ("shout", {"json": "hé"})]
    model.script(Response("Let me see.", tool_calls=calls, packet_size=9), "It is 12.50.")
    result = run(provider=provider, tools=[look_up_order, shout])

    results = ['{"number":7,"total":12.5,"since":"2026-01-02"}', "HÉ"]
    assert (result.output, result.tokens, result.attempts) == ("It is 12.50.", 240, 1)
    assert [(each.name, each.arguments) for each in result.tool_calls] == calls
    assert [each.result for each in result.tool_calls] == results == model.requests[1].tool_results
    sent = json.dumps(model.requests[1].body)
    assert all(text in sent for text in ("Find an order.", "As on the invoice.", "Let me see."))
    assert ("cache_control" in sent) is (provider == "anthropic")
    assert ('"reasoning_effort": "none"' in sent) is (provider == "openai")
    for request in model.requests:
        assert_valid(provider, request.body)


def block(index, start, *deltas):
    events = [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
    return [{"type": "content_block_start", "index": index, "content_block": start}, *events]


def chunk(**delta):
    return {"choices": [{"delta": delta}]}


CALL = {"name": "shout", "arguments": '{"json": "a"}'}
PART = {"functionCall": {"name": "shout", "args": {"json": "a"}}, "thoughtSignature": "c2ln"}
THOUGHTS = {
    "anthropic": (
        [
            *block(
                0,
                {"type": "thinking", "thinking": ""},
                {"type": "thinking_delta", "thinking": "Hm"},
                {"type": "thinking_delta", "thinking": "m."},
                {"type": "signature_delta", "signature": "sig"},
            ),
            *block(1, {"type": "redacted_thinking", "data": "opaque"}),
            *block(
                2,
                {"type": "tool_use", "id": "t", "name": "shout", "input": {}},
                {"type": "input_json_delta", "partial_json": CALL["arguments"]},
            ),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        ],
        [
            {"type": "thinking", "thinking": "Hmm.", "signature": "sig"},
            {"type": "redacted_thinking", "data": "opaque"},
            {"type": "tool_use", "id": "t", "name": "shout", "input": {"json": "a"}},
        ],
    ),
    "gemini": ([{"candidates": [{"content": {"parts": [PART]}, "finishReason": "STOP"}]}], [PART]),
    "openai": (
        [
            chunk(reasoning="Hm"),
            chunk(reasoning="m.", tool_calls=[{"index": 0, "id": "t", "function": CALL}]),
            {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
        ],
        "Hmm.",
    ),
    "openrouter": (
        [
            chunk(reasoning_details=[{"type": "reasoning.text", "index": 0, "text": "Hm"}]),
            chunk(
                reasoning_details=[
                    {"type": "reasoning.text", "index": 0, "text": "m.", "signature": "s"}
                ]
            ),
            chunk(tool_calls=[{"index": 0, "id": "t", "function": CALL}]),
            {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
        ],
        [{"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": "s"}],
    ),
}


@pytest.mark.parametrize("provider", THOUGHTS)
def test_thinking_and_signatures_go_back_unchanged(model, run, provider, monkeypatch):
    events, expected = THOUGHTS[provider]
    with serving(Raw) as server:
        server.reply = stream(*events)
        monkeypatch.setenv(VARIABLES[provider].endpoint, f"http://127.0.0.1:{server.server_port}")
        assert run(provider=provider, tools=[shout], max_turns=2).error_kind == "turn_limit"
    body = server.seen[1].body
    turn = (body.get("messages") or body["contents"])[-2]
    fields = ("reasoning", "reasoning_details", "parts", "content")
    assert next(filter(None, map(turn.get, fields))) == expected


def test_an_argument_with_only_one_reading_is_taken(model, run):
    def tag(names: list[str], note: str, limit: int = 3, day: int | None = 1) -> list:
        return [names, note, limit, day]

    arguments = '{"names": "[\\"a\\"]", "note": "[1]\n", "limit": null, "day": ""}'
    model.script(Response(tool_calls=[("tag", arguments)]), '{"text": "a\nb"}')
    result = run(tools=[tag], output_format="json")
    assert json.loads(result.tool_calls[0].result) == [["a"], "[1]\n", 3, 1]
    assert model.requests[1].body["messages"][1]["content"][0]["input"]["note"] == "[1]\n"
    assert json.loads(result.output) == {"text": "a\nb"}


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_mistakes_go_back_to_the_model_as_errors(model, run, provider):
    def divide(by: int) -> float:
        return 1 / by

    calls = [("divide", {"by": "x"}), ("divide", '{"by": '), ("divide", {"by": 0}), ("nope", {})]
    model.script(Response(tool_calls=calls), "Sorry.")
    result = run(provider=provider, tools=[divide])
    assert (result.success, [each.error for each in result.tool_calls]) == (True, [True] * 4)
    causes = ["by: Input should be", "Invalid JSON", "ZeroDivisionError", "There are: divide"]
    assert all(
        cause in told for cause, told in zip(causes, model.requests[1].tool_results, strict=True)
    )
    assert_valid(provider, model.requests[1].body)


class TestBounds:
    @pytest.fixture
    def counted(self):
        def count() -> str:
            count.calls += 1
            return "x" * 10**6

        count.calls = 0
        return count

    def test_turns_and_the_size_of_a_result(self, fake_agent, run, counted):
        fake_agent.call_tool("count")
        result = run(tools=[counted], max_turns=3)
        assert (result.error_kind, len(fake_agent.calls), counted.calls) == ("turn_limit", 3, 2)
        assert [len(each) for each in fake_agent.calls[2].tool_results] == [50_000] * 2

    def test_the_cost_cap(self, model, run):
        model.script(Response(tool_calls=[("shout", {"json": "a"})], tokens=(50_000, 0)))
        result = run(tools=[shout], max_cost=0.25)
        assert (result.error_kind, result.cost, len(model.requests)) == ("cost_limit", 0.2, 2)

    @pytest.mark.slow
    def test_the_deadline(self, fake_agent, run):
        async def stall() -> None:
            await asyncio.sleep(60)

        fake_agent.call_tool("stall")
        assert (run(tools=[stall], timeout=1000).error_kind, len(fake_agent.calls)) == (
            "timeout",
            1,
        )

    def test_a_call_cut_off_at_the_token_limit_is_not_run(self, model, run, counted):
        model.script(Response(tool_calls=[("count", {})], ending="length"))
        assert (run(tools=[counted]).error_kind, counted.calls) == ("too_large", 0)

    def test_no_retry_runs_a_tool_twice(self, scripted_provider, run, counted):
        call = Response.calling("count")
        cut = Response(tool_calls=call.tool_calls, ending="cut")
        scripted_provider.script(cut, call, Response("", 529), "Wrong", "Right")
        check = lambda result: (result.output == "Right", "Look again.")  # noqa: E731
        result = run(tools=[counted], retry_on_error=True, attempts=2, verify=check)
        assert (result.success, counted.calls, len(result.tool_calls)) == (True, 1, 1)
        last = scripted_provider.requests[-1]
        assert (len(last.tool_results), "Look again." in last.prompt) == (1, True)


def test_an_async_tool_runs_on_the_callers_loop_and_a_stream_gives_only_the_answer(fake_agent):
    async def where() -> int:
        return id(asyncio.get_running_loop())

    async def main():
        fake_agent.call_tool("where").answer("Here.")
        stream = AsyncAgentExecutor().stream(agent="coder", task="Hi", tools=[where])
        assert [piece async for piece in stream] == ["Here."]
        assert stream.result.tool_calls[0].result == str(await where())

    asyncio.run(main())


def test_what_a_partial_binds_is_not_the_models_to_choose(fake_agent, run):
    fake_agent.call_tool("look_up_order", number=1).answer("No.")
    assert run(tools=[partial(look_up_order, number=7)]).tool_calls[0].error


def test_a_field_as_a_default_and_a_result_that_is_not_json(fake_agent, run):
    def read(size: int = Field(2, le=9)):
        return b"\xff" * size

    fake_agent.call_tool("read").call_tool("read", size=10).answer("Done.")
    first, second = run(tools=[read]).tool_calls
    assert (first.result, first.error, second.error) == (repr(b"\xff\xff"), False, True)


def opaque(connection: AgentExecutor): ...


@pytest.mark.parametrize(
    ("tools", "message"),
    [([lambda: 1], "needs a name"), ([shout, shout], "two are named"), ([opaque], "no schema")],
)
def test_a_tool_that_cannot_be_described_is_refused(fake_agent, run, tools, message):
    with pytest.raises(InvalidInputError, match=message):
        run(tools=tools)
