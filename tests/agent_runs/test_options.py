import pickle

import pytest

from claude_flow import AgentError, AgentExecutionOptions, AgentExecutor, InvalidInputError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider": "olama"}, "'ollama'"),
        ({"enableMemroy": True}, "Did you mean enableMemory"),
        ({"max_token": 5}, "Did you mean max_tokens"),
        ({"temperature": float("nan")}, "temperature: .*finite"),
        ({"temperature": 1.5}, "anthropic takes 0 to 1"),
        ({"temperature": True}, "temperature"),
        ({"task": " \n"}, "task: must not be blank"),
        ({"task": "\ud800"}, "task: .*[Uu]nicode"),
        ({"task": "é" * (5 * 2**20 + 1)}, "limit of 10 MB"),
        ({"agent": "a\0b"}, "agent"),
        ({"maxTokens": 0}, "maxTokens"),
        ({"timeout": -1}, "timeout"),
        ({"memoryMinConfidence": 2}, "memoryMinConfidence"),
        ({"memoryDatabase": "a\0b"}, "memoryDatabase"),
        ({"outputFormat": "xml"}, "'markdown'"),
        ({"provider": "onnx", "model": "m"}, "takes no model"),
        ({"verify": "grep 'open"}, "verify"),
        ({"verify": 5}, "verify"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_options_are_refused_before_launch(fake_agent, run, options, message):
    with pytest.raises(InvalidInputError, match=message):
        run(**options)
    assert fake_agent.calls == []


def test_every_way_to_pass_options_is_the_same(fake_agent):
    executor = AgentExecutor()
    executor.execute(agent="coder", task="Hi", max_tokens=5)
    executor.execute({"agent": "coder", "task": "Hi", "maxTokens": 5, "timeout": None})
    executor.execute(AgentExecutionOptions(agent="coder", task="Hi", maxTokens=5))
    executor.execute(AgentExecutionOptions(agent="coder", task="Hi", max_tokens=9), maxTokens=5)
    assert fake_agent.calls == [fake_agent.calls[0]] * 4
    assert fake_agent.calls[0].option("--max-tokens") == "5"


def test_a_result_reads_by_either_name(fake_agent, run):
    result = run(enable_memory=True)
    shape = result.to_dict()
    assert result.newMemoryIds == result["new_memory_ids"] == shape["newMemoryIds"] != []
    assert ("error" in shape, shape.error, shape.errorKind) == (False, None, None)
    assert pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(AttributeError):
        _ = result.memoryLerned


def test_raise_for_error_carries_the_details(fake_agent, run):
    fake_agent.fail("billing", "No credit.")
    with pytest.raises(AgentError, match="No credit") as raised:
        run().raise_for_error()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.kind, copy.exit_code) == ("billing", 1)


def test_the_stream_option_prints_the_answer(fake_agent, run, capsys):
    assert run(stream=True).output == capsys.readouterr().out == "Done."


def test_naming_a_domain_turns_memory_on_for_that_call(fake_agent, run):
    assert (run(memory_domain="web").memory_enabled, run().memory_enabled) == (True, False)


def test_a_missing_working_folder_is_named(fake_agent):
    result = AgentExecutor(cwd="gone").execute(agent="coder", task="Hi")
    assert (result.error_kind, "gone" in result.error) == ("config", True)
