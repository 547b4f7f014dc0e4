"""What counts as the answer: not a model's thoughts, nor the words around its JSON."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_flow import AgentExecutor
from claude_flow.agentic_flow.thinking import ThinkingFilter


@given(size=st.integers(1, 12))
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\n<think>Is 1 < 2?</think>\n\nYes, </think> too", "Yes, </think> too"),
        ("Write <think>a</think> b", "Write <think>a</think> b"),
        ("  <thin", "  <thin"),
        ("<thinker>", "<thinker>"),
        ("<think>Never ends", ""),
    ],
)
def test_only_a_leading_think_block_goes(text, answer, size):
    sieve = ThinkingFilter()
    pieces = [sieve.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(pieces) + sieve.close() == answer


def test_thoughts_are_not_streamed_checked_or_learned(model, bank):
    model.script("<think>The wrong way is 41.</think>\n42")
    options = {"agent": "coder", "task": "Add up", "provider": "ollama", "enable_memory": True}
    stream = AgentExecutor().stream(options, verify=lambda result: result.output == "42")
    assert ("".join(stream), stream.result.verified) == ("42", True)
    assert "41" not in bank.list()[0].content


def test_thoughts_alone_are_an_empty_answer(fake_agent, run):
    fake_agent.answer("<think>Let me see", truncated=True, tokens=(1, 2))
    result = run()
    assert (result.error_kind, result.tokens, "token limit" in result.error) == ("empty", 3, True)


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ('Here you are:\n```json\n{"a": [1]}\n```\nAnything else?', '{"a": [1]}'),
        ('{"a": "}"}\n\nThat is the {name} you wanted, as in [1].', '{"a": "}"}'),
        ("The list: [1, 2].", "[1, 2]"),
        ("Sure.\n```\n42\n```", "42"),
        ('```json\n{"a": 1}\n```\nSo {"a":1} it is.', '{"a": 1}'),
        ('```json\n{"a": "```py\\nx```"}\n```', '{"a": "```py\\nx```"}'),
        ('{"a": 1} or {"a": 2}', None),
        ('```json\n{"a": 1}\n```\nor\n```json\n{"a": 2}\n```', None),
        ('```json\n{"a": 1}\n```\nor {"a": 2}', None),
        ('Here: {"a": [1, 2], "b": ', None),
        ("{'a': [1, 2]}", None),
        ('[NaN, {"a": 1}]', None),
        ("I cannot help with that [1].", None),
        ("I cannot, as the input was an empty list [].", None),
        ("- [ ] one\n- [ ] two", None),
        ("```python\ndef f():\n    x: {}\n```", None),
        ('```json\n{"a": 1}\n```\nScores are in [0, 1].', '{"a": 1}'),
        pytest.param("[" * 10**6, None, id="deep"),
        pytest.param("{x} " * 10**6, None, id="many"),
    ],
)
def test_the_one_json_value_is_found(fake_agent, run, answer, value):
    fake_agent.answer(answer)
    result = run(output_format="json")
    assert (result.output, result.error_kind) == (
        value or answer,
        None if value else "invalid_output",
    )
