"""The same calls on the released JS executor and on ours."""

import asyncio
import json
import subprocess

import pytest

from claude_flow import AgentExecutor, createExecutor
from claude_flow.testing import Response
from tests.prepare import js_executor
from tests.support import Recorder

DRIVER = """
const [module, options, veto] = JSON.parse(process.argv[1]);
const { AgentExecutor } = await import(module);
const events = [];
const executor = new AgentExecutor({
  async trigger(event, payload) {
    events.push([event, payload]);
    if (veto && event === 'pre-agent-execute') throw new Error('vetoed');
  },
});
const stats = await executor.getMemoryStats();
const result = await executor.execute(options);
console.log(JSON.stringify({ stats, result, events }));"""
BASE = {"agent": "coder", "task": "Say hello", "model": "claude-haiku-4-5"}


def assert_same(ours, theirs):
    """Every JS field is there with its value, but for the differences in docs/from-js.md."""
    for key, value in theirs.items():
        if key == "result":
            assert_same(ours[key], value)
        elif key == "output":
            assert ours[key] in value
        elif key in ("duration", "timestamp", "error"):
            assert type(ours[key]) is type(value)
        else:
            assert ours[key] == value, key


@pytest.mark.parametrize(
    ("options", "response", "veto"),
    [
        ({"temperature": 0.2, "maxTokens": 50, "outputFormat": "text"}, "Hello.", False),
        ({"enableMemory": True, "memoryDomain": "web", "memoryRetrievalK": 2}, "Hello.", False),
        ({"retryOnError": True, "timeout": 60_000}, Response("bad key", 401), False),
        ({"agent": "nobody"}, "", False),
        ({}, "", True),
    ],
    ids=["success", "memory", "refused key", "unknown agent", "vetoed by a hook"],
)
def test_results_and_hook_events_match(model, agentic_flow, project, options, response, veto):
    model.script(response)
    (project / "node_modules").symlink_to(agentic_flow.parents[1])
    arguments = json.dumps([js_executor().as_uri(), BASE | options, veto])
    done = subprocess.run(
        ["node", "--input-type=module", "--eval", DRIVER, arguments],
        capture_output=True,
        check=True,
    )
    theirs = json.loads(done.stdout.splitlines()[-1])

    class Hooks(Recorder):
        async def trigger(self, event, payload):
            super().trigger(event, json.loads(json.dumps(payload)))
            if veto and event == "pre-agent-execute":
                raise RuntimeError("vetoed")

    async def port():
        executor = createExecutor(hooks)
        return await executor.getMemoryStats(), await executor.execute(BASE | options)

    hooks = Hooks()
    stats, result = asyncio.run(port())
    assert stats == theirs["stats"]
    assert result.success is (response == "Hello.")
    assert_same(result.to_dict(), theirs["result"])
    assert [event for event, _ in hooks.events] == [event for event, _ in theirs["events"]]
    for (_, our_payload), (_, their_payload) in zip(hooks.events, theirs["events"], strict=True):
        assert_same(our_payload, their_payload)
        assert our_payload.keys() - their_payload.keys() <= {"memories", "memoryEnabled"}


def test_a_failing_hook_cannot_lose_a_finished_run(fake_agent):
    class Hooks:
        def trigger(self, event, payload):
            if event != "pre-agent-execute":
                payload.get("result", {}).clear()
                raise RuntimeError("boom")

    fake_agent.answer("Kept.").fail("auth")
    executor = AgentExecutor(Hooks())
    good, bad = (executor.execute(BASE) for _ in range(2))
    assert (good.success, good.output, bad.error_kind) == (True, "Kept.", "auth")
    assert "boom" in good.warnings[0]
    assert "boom" in bad.warnings[0]


def test_the_first_hook_sees_the_recalled_lessons(fake_agent, bank):
    lesson_id = bank.add("Say hello politely", "Use their name.")
    hooks = Recorder()
    AgentExecutor(hooks).execute(BASE, enableMemory=True)
    (_, before), (_, after) = hooks.events
    assert (before.memoryEnabled, before["memories"][0].id) == (True, lesson_id)
    assert after.result.memoriesUsed == after["result"]["memoriesUsed"] == [lesson_id]
