"""Whoever writes a correction hears that it was scrubbed, and can opt out for that call."""

import pytest

from claude_flow import AgentExecutor, InvalidInputError

SAID = "Always mail ops@acme.test"
JOB = {"agent": "coder", "enable_memory": True, "memory_domain": "alerts"}


def test_feedback(model):
    executor = AgentExecutor()
    task_id = executor.execute(JOB, task="Who hears?").task_id
    with pytest.raises(InvalidInputError, match=r"\[EMAIL\].*scrub=False"):
        executor.feedback(task_id, False, SAID)
    executor.feedback(task_id, False, SAID, scrub=False)
    executor.execute(JOB, task="Who is told of an outage?")
    assert SAID in model.requests[-1].prompt
    later = executor.execute(JOB, task="Who is on call?").task_id
    assert "[EMAIL]" in executor.feedback(later, True, answer="bob@acme.test")[0].content


@pytest.mark.parametrize(("scrub", "recalled"), [(None, "mail [EMAIL]"), (False, SAID)])
def test_a_check(model, scrub, recalled):
    model.script("Nobody", "We mail the operators")
    executor = AgentExecutor()
    check = {"verify": lambda result: ("mail" in result.output, SAID), "attempts": 2}
    result = executor.execute(JOB | check, task="Who hears?", memory_scrub=scrub)
    assert ["memory_scrub=False" in each for each in result.warnings] == [True] * (scrub is None)
    executor.execute(JOB, task="Who hears?")
    assert recalled in str(model.requests[-1].body)


def test_the_commands(model, cli, bank):
    assert "--no-scrub" in cli("agent", "memory", "rule", SAID, code=2).stderr
    assert cli("agent", "memory", "rule", "Copy in bob@acme.test", "--no-scrub").stderr == ""
    cli("agent", "run", "coder", "Greet eve@acme.test", "--enable-memory", "--no-scrub")
    assert "Always mail" not in str(model.requests[-1].body)
    assert "Copy in bob@acme.test" in str(model.requests[-1].body)
    assert bank.runs()[0].task == "Greet eve@acme.test"
