"""Runs with injected faults, and workers killed among them. The long one is `tests/run -m soak`."""

import asyncio
import gc
import os
import random
import threading
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import psutil
import pytest

from claude_flow import AgentExecutor, AsyncAgentExecutor, SubprocessRunner
from claude_flow.testing import Response
from tests.support import PROVIDERS, children, connections, eventually, query, workers

LONG = int(os.environ.get("SOAK_RUNS", 100_000))
AT_ONCE, OWN_PROCESS_EVERY, MEMORY_EVERY = 32, 500, 10
FAULTS = {
    "fine": (lambda answer: Response(answer, packet_size=512), None),
    "refused": (lambda answer: Response(answer, 401), "auth"),
    "limited": (lambda answer: Response(answer, 429), "rate_limit"),
    "cut": (lambda answer: Response(answer, ending="cut"), "incomplete"),
    "empty": (lambda answer: Response(""), "empty"),
    "silent": (lambda answer: Response(answer, ending="hang"), "timeout"),
    "cancelled": (lambda answer: Response(answer, ending="hang"), "cancelled"),
}


class Footprint(NamedTuple):
    descriptors: int
    threads: int
    objects: int
    megabytes: int
    node_megabytes: int


def footprint():
    gc.collect()
    python, node = psutil.Process(), sum(each.memory_info().rss for each in workers())
    resident = python.memory_info().rss // 2**20, node // 2**20
    return Footprint(python.num_fds(), threading.active_count(), len(gc.get_objects()), *resident)


async def soak(numbers, kill_at, outcomes):
    slots = asyncio.Semaphore(AT_ONCE)

    async def one(number):
        chance = random.Random(number)
        fault, moment = chance.choice(["fine", *FAULTS]), chance.uniform(0.001, 0.3)
        options = {
            "agent": "coder",
            "task": f"Soak {fault} {number}",
            "provider": chance.choice(PROVIDERS),
            "enable_memory": number % MEMORY_EVERY == 0,
            "timeout": moment * 1000 if fault == "silent" else 60_000,
        }
        executor = AsyncAgentExecutor(
            runner=None if number % OWN_PROCESS_EVERY else SubprocessRunner()
        )
        async with slots:
            if number == kill_at:
                for worker in workers():
                    worker.kill()
            with suppress(TimeoutError):
                patience = moment if fault == "cancelled" else None
                result = await asyncio.wait_for(executor.execute(options), patience)
                assert result.error_kind in (FAULTS[fault][1], kill_at is not None and "crashed")
                assert not result.success or (fault, result.output) == ("fine", str(number))
                assert str(number).startswith(result.output)
                outcomes[result.error_kind] += 1
                return
            assert fault == "cancelled"
            outcomes["cancelled"] += 1

    await asyncio.gather(*map(one, numbers))


@pytest.mark.parametrize("count", [1000, pytest.param(LONG, marks=pytest.mark.soak, id="long")])
def test_no_false_success_crossed_answer_orphan_or_growth(model, bank, count):
    asked = bytearray(count)

    def misbehave(request):
        model.requests.clear()  # The provider is in this process, and would keep 30 KB a request.
        fault, number = request.prompt.split()[-2:]
        asked[int(number)] += 1
        return FAULTS[fault][0](number)

    model.script(misbehave)
    batch, trail, outcomes = min(1000, count // 4), [], Counter()
    for start in range(0, count, batch):
        # Workers are killed in the first half only, so that growth in one would show in the second.
        kill_at = start + batch // 2 if start < count // 2 else None
        asyncio.run(soak(range(count)[start : start + batch], kill_at, outcomes))
        eventually(lambda: connections() == [])
        trail.append(footprint())
        print(f"After {start + batch} runs: {trail[-1]}")
    print(outcomes)

    first, settled, last = trail[0], trail[len(trail) * 3 // 4 - 1], trail[-1]
    assert (max(asked), outcomes["crashed"] > 0) == (1, True)
    assert last.objects < first.objects + 5000
    assert last.megabytes < settled.megabytes + 10
    assert last.node_megabytes < settled.node_megabytes + 40
    assert query(bank.path, "SELECT count(*) FROM task_trajectories") == [(count // MEMORY_EVERY,)]
    AgentExecutor().close()
    assert children() == []
    eventually(lambda: footprint().descriptors <= first.descriptors)
    eventually(lambda: footprint().threads <= first.threads)
