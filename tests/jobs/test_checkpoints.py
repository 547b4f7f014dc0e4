"""A checkpoint knows what was asked, and a row is scored fairly."""

import json
import shutil
from pathlib import Path

import pytest
from pydantic import BaseModel

from claude_flow import AgentExecutor, InvalidInputError, ProviderManager
from tests.support import ROOT, local_agent

BATCH = ["agent", "batch", "mine", "in.csv", "--out", "out.jsonl", "--enable-memory"]


class Label(BaseModel):
    label: str
    sure: bool = True


def scored(expected, **options):
    item = {"agent": "coder", "task": "Label it", "expected": expected, **options}
    return next(AgentExecutor().iter_many([item]))[1].success


@pytest.fixture
def first_pass(model, cli, project):
    local_agent(project, "mine")
    Path("in.csv").write_text("task\nOne\nTwo\n")
    Path("check.sh").write_text("true")
    cli(*BATCH, "--verify", "sh check.sh", "--model", "claude-haiku-4-5")
    model.requests.clear()
    ProviderManager().configure_provider("anthropic", model="claude-haiku-4-5")
    return lambda *flags: cli(*BATCH, "--verify", "sh check.sh", *flags).stderr


CHANGES = {
    "model": lambda bank: ProviderManager().configure_provider(
        "anthropic", model="claude-opus-4-6"
    ),
    "agent": lambda bank: local_agent(Path.cwd(), "mine", "Answer at length."),
    "check": lambda bank: Path("check.sh").write_text("true; true"),
    "rules": lambda bank: bank.add_rule("Be polite."),
}


@pytest.mark.parametrize("what", [*CHANGES, "temperature"])
def test_a_change_runs_the_items_again_after_saying_so(first_pass, model, bank, what):
    CHANGES.get(what, repr)(bank)
    flags = ["--temperature", 0.5] * (what == "temperature")
    assert f"2 items in {Path.cwd()}/out.jsonl will run again: the {what} changed." in first_pass(
        *flags
    )
    assert (first_pass(*flags), len(model.requests)) == ("", 2)


def test_another_spelling_of_the_same_batch_pays_nothing(first_pass, model):
    assert first_pass("--provider", "anthropic", "--attempts", 2, "--verify", "true") != ""
    model.requests.clear()
    assert (first_pass("--provider", "anthropic", "--attempts", 2), model.requests) == ("", [])


def test_a_function_is_known_by_its_code_and_its_constants(fake_agent):
    def passes(check):
        before = len(fake_agent.calls)
        list(
            AgentExecutor().iter_many(
                [{"agent": "a", "task": "Hi", "verify": check}], checkpoint="o"
            )
        )
        return len(fake_agent.calls) - before

    def having(word):
        return lambda result: word in result.output

    checks = [having("Done"), having("Done"), having("one"), lambda result: True]
    assert list(map(passes, checks)) == [1, 0, 1, 1]


def test_a_link_to_the_checkpoint_has_the_same_lock(fake_agent):
    items = [{"agent": "coder", "task": "Hi"}] * 2
    running = AgentExecutor().iter_many(items, checkpoint="out.jsonl")
    next(running)
    Path("link").symlink_to("out.jsonl")
    with pytest.raises(InvalidInputError, match="Another batch"):
        next(AgentExecutor().iter_many(items, checkpoint="link"))
    running.close()


def test_a_checkpoint_of_format_1_is_honoured_unless_the_model_has_changed(model, cli):
    Path("in.csv").write_bytes(b'id,task,expected\r\na,Say yes,yes\r\nb,"  Say\r\nno",no\r\n')
    command = ["agent", "batch", "coder", "in.csv", "--out", "out.jsonl", "--provider", "anthropic"]
    shutil.copy(ROOT / "tests/data/checkpoint-1.jsonl", "out.jsonl")
    assert "2 were done already" in cli(*command, code=1).stdout
    assert all("asked" in json.loads(line) for line in Path("out.jsonl").read_text().splitlines())
    assert model.requests == []

    shutil.copy(ROOT / "tests/data/checkpoint-1.jsonl", "out.jsonl")
    ProviderManager().configure_provider("anthropic", model="claude-haiku-4-5")
    assert "the model changed" in cli(*command, code=1).stderr
    assert sorted(request.prompt for request in model.requests) == ["  Say\r\nno", "Say yes"]


@pytest.mark.parametrize(
    ("expected", "answer", "options", "passes"),
    [
        ("3.10", "3.1", {}, False),
        ("007", "7", {}, False),
        ("TRUE", " true\n", {}, True),
        (12, "12.0", {}, True),
        (True, "True", {}, True),
        ('{"a": 1, "b": [2]}', '```json\n{"b": [2.0], "a": 1}\n```', {}, True),
        ({"a": 1}, '{"a": true}', {}, False),
        ({"a": 1}, '{"a": "1"}', {}, False),
        ({"a": "X"}, '{"a": "x"}', {}, False),
        ({"a": 10**30}, json.dumps({"a": 10**30 + 1}), {}, False),
        ({"label": "bug"}, '{"sure": true, "label": "bug"}', {"output_type": Label}, True),
        (Label(label="bug"), '{"label": "bug", "sure": false}', {"output_type": Label}, False),
        ("bug", '"bug"', {"output_type": str}, True),
    ],
)
def test_text_is_compared_as_text_and_json_as_json(fake_agent, expected, answer, options, passes):
    fake_agent.answer(answer)
    assert scored(expected, **options) is passes


@pytest.mark.parametrize("options", [{"output_type": Label}, {"output_format": "json"}])
def test_an_expected_answer_of_another_kind_is_refused_before_paying(fake_agent, options):
    with pytest.raises(InvalidInputError, match="Item 0: expected"):
        scored("bug", **options)
    assert fake_agent.calls == []


def test_a_scored_row_never_sees_its_own_answer(fake_agent):
    rows = {
        f"Which code has the {colour} box?": f"code-{colour}" for colour in ("red", "blue", "green")
    }
    options = {"agent": "coder", "enable_memory": True, "memory_domain": "boxes"}
    items = [options | {"task": task, "expected": answer} for task, answer in rows.items()]
    for _ in range(2):
        list(AgentExecutor().iter_many(items, 1))
    for prompt, own in zip(fake_agent.prompts[3:], rows.values(), strict=True):
        assert {answer for answer in rows.values() if answer in prompt} == set(rows.values()) - {
            own
        }
