import asyncio
import inspect
import os
import signal
import sys
import threading
import time

import pytest

from claude_flow import AgentExecutor, AsyncAgentExecutor, InvalidInputError
from claude_flow.testing import Response
from tests.support import Recorder, connections, query

HI = {"agent": "coder", "task": "Hi"}
HANG = Response("Partial ", ending="hang")


def test_both_classes_have_the_same_methods():
    def methods(cls):
        public = [name for name in dir(cls) if not name.startswith("_")] + ["__init__"]
        return {name: inspect.signature(getattr(cls, name)).parameters for name in public}

    blocking = methods(AgentExecutor)
    del blocking["batch"]  # A `Batch` is iterated on the caller's thread.
    assert methods(AsyncAgentExecutor) == blocking


def test_the_loop_runs_while_the_model_works(model):
    asked, loop_ran = threading.Event(), threading.Event()
    model.script(lambda request: asked.set() or ("free" if loop_ran.wait(20) else "blocked"))

    async def main():
        running = asyncio.create_task(AsyncAgentExecutor().execute(HI, enableMemory=True))
        await asyncio.to_thread(asked.wait, 20)
        loop_ran.set()
        return await running

    assert asyncio.run(main()).output == "free"


@pytest.mark.parametrize("many", [False, True])
def test_cancelling_closes_the_connection_first(model, many):
    model.script(HANG)
    hooks = Recorder()

    async def main():
        executor = AsyncAgentExecutor(hooks)
        running = asyncio.create_task(
            executor.execute_many([HI] * 5, 1) if many else executor.execute(HI)
        )
        while not model.requests:
            await asyncio.sleep(0.01)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert connections() == []

    asyncio.run(main())
    assert [event for event, _ in hooks.events] == ["pre-agent-execute", "agent-execute-error"]


def test_an_async_stream_left_early_keeps_its_text(model):
    model.script(HANG)

    async def main():
        async with AsyncAgentExecutor().stream(HI) as stream:
            async for _ in stream:
                break
        assert connections() == []
        return stream.result

    result = asyncio.run(main())
    assert (result.error_kind, result.output) == ("cancelled", "Partial ")


def test_async_hooks_and_checks_run_on_the_callers_loop(fake_agent):
    loops = []

    class Hooks:
        async def trigger(self, event, payload):
            loops.append(asyncio.get_running_loop())

    async def verify(result):
        loops.append(asyncio.get_running_loop())
        return True

    async def main():
        executor = AsyncAgentExecutor(Hooks())
        await executor.execute_many([HI | {"verify": verify}])
        assert [piece async for piece in executor.stream(HI)] == ["Done."]
        assert loops == [asyncio.get_running_loop()] * 5

    asyncio.run(main())
    assert AgentExecutor(Hooks()).execute(HI, verify=verify).verified


def test_execute_many_keeps_order_bounds_concurrency_and_isolates_failures(fake_agent):
    running, peak = set(), []

    def answer(call):
        running.add(call.prompt)
        peak.append(len(running))
        time.sleep(0.02 * (int(call.prompt) % 3))
        running.remove(call.prompt)
        return "" if call.prompt == "5" else call.prompt

    fake_agent.answer(answer)
    results = AgentExecutor().execute_many(({"agent": "a", "task": str(n)} for n in range(20)), 3)
    assert [r.output for r in results] == ["" if n == 5 else str(n) for n in range(20)]
    assert [r.success for r in results].count(False) == 1
    assert 1 < max(peak) <= 3


def test_a_blocking_executor_inside_an_async_check_does_not_deadlock(fake_agent):
    async def passes(result):
        return True

    async def judge(result):
        return AgentExecutor().execute(HI, verify=passes).success

    assert asyncio.run(AsyncAgentExecutor().execute(HI, verify=judge)).verified


def test_ctrl_c_keeps_the_finished_part_of_a_batch(model):
    model.script("First", lambda request: os.kill(os.getpid(), signal.SIGINT) or HANG)
    with pytest.raises(KeyboardInterrupt) as raised:
        AgentExecutor().execute_many([HI] * 4, concurrency=1)
    assert [result.error_kind for result in raised.value.result] == [None, "cancelled"]
    assert connections() == []


def test_a_handler_that_exits_keeps_the_finished_part_of_a_batch(model):
    model.script("First", lambda request: os.kill(os.getpid(), signal.SIGTERM) or HANG)
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
    try:
        with pytest.raises(SystemExit) as raised:
            AgentExecutor().execute_many([HI] * 4, concurrency=1)
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert [result.output for result in raised.value.result[:1]] == ["First"]
    assert (raised.value.code, len(raised.value.result)) == (3, 2)


def test_a_handler_that_exits_keeps_an_async_batch_too(model):
    model.script("First", lambda request: os.kill(os.getpid(), signal.SIGTERM) or HANG)
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
    try:
        with pytest.raises(SystemExit) as raised:
            asyncio.run(AsyncAgentExecutor().execute_many([HI] * 4, concurrency=1))
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert raised.value.result[0].output == "First"


def test_a_database_that_one_item_names_is_that_items_alone(fake_agent, project, bank):
    executor, remembered = AgentExecutor(), HI | {"enable_memory": True}
    executor.execute_many([remembered | {"memory_database": "own.db"}, remembered, remembered])
    executor.execute(remembered)
    count = "SELECT count(*) FROM task_trajectories"
    assert (query(project / "own.db", count), query(bank.path, count)) == ([(1,)], [(3,)])


def test_a_database_that_every_item_names_becomes_the_executors(fake_agent):
    executor = AgentExecutor()
    results = executor.execute_many([HI | {"enable_memory": True, "memory_database": "own.db"}] * 2)
    assert executor.feedback(results[0].task_id, True)


def test_execute_many_validates_everything_first(fake_agent):
    with pytest.raises(InvalidInputError, match="Item 1: task"):
        AgentExecutor().execute_many([HI, HI | {"task": ""}])
    assert fake_agent.calls == []


def test_200_parallel_runs_on_a_proxied_provider_share_one_memory(model, bank):
    model.script(lambda request: request.prompt.rpartition(" ")[2])
    shared = {"agent": "coder", "provider": "openrouter", "enableMemory": True}
    runs = [shared | {"task": f"Repeat the number {n}"} for n in range(200)]
    results = asyncio.run(AsyncAgentExecutor().execute_many(runs, concurrency=8))
    assert [(r.output, r.warnings) for r in results] == [(str(n), []) for n in range(200)]
    assert bank.stats().total_memories == 200
    assert query(bank.path, "SELECT count(*) FROM consolidation_runs") == [(10,)]
