"""Runs with injected faults. The long one is `tests/run -m soak`."""

import asyncio
import gc
import os
import random
import threading
from typing import NamedTuple

import psutil
import pytest

from claude_flow import AgentExecutor, AsyncAgentExecutor
from claude_flow.testing import Response
from tests.support import PROVIDERS, children, eventually, query

LONG = int(os.environ.get("SOAK_RUNS", 1000))
FAULTS = {
    "fine": (lambda answer: Response(answer, packet_size=64), None),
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
    megabytes: float


def footprint():
    gc.collect()
    process = psutil.Process()
    resident = round(process.memory_info().rss / 2**20, 1)
    return Footprint(process.num_fds(), threading.active_count(), len(gc.get_objects()), resident)


async def soak(awaited, blocking, numbers):
    slots = asyncio.Semaphore(4)

    async def one(number):
        chance = random.Random(number)
        fault, moment = chance.choice(["fine", *FAULTS]), chance.uniform(0.01, 1.5)
        options = {
            "agent": "coder",
            "task": f"Soak {fault} {number}",
            "provider": chance.choice(PROVIDERS),
            "enable_memory": True,
            "timeout": moment * 1000 if fault == "silent" else 60_000,
        }
        async with slots:
            if fault == "cancelled":
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(awaited.execute(options), moment)
                return
            # Only a blocking call on the main thread goes through `sh`.
            result = await awaited.execute(options) if number % 10 else blocking.execute(options)
        assert (result.error_kind, result.success) == (FAULTS[fault][1], fault == "fine")
        assert fault != "fine" or result.output == str(number)

    await asyncio.gather(*map(one, numbers))


@pytest.mark.parametrize("count", [50, pytest.param(LONG, marks=pytest.mark.soak, id="long")])
def test_no_false_success_no_orphan_no_growth(model, bank, count):
    def misbehave(request):
        model.requests.clear()  # The provider is in this process, and would keep 30 KB a request.
        fault, number = request.prompt.split()[-2:]
        return FAULTS[fault][0](number)

    model.script(misbehave)
    executors, batch, trail = (AsyncAgentExecutor(), AgentExecutor()), min(100, count // 2), []
    for start in range(0, count, batch):
        asyncio.run(soak(*executors, range(count)[start : start + batch]))
        assert children() == []
        trail.append(footprint())
        print(f"After {start + batch} runs: {trail[-1]}")

    first = trail[0]
    eventually(lambda: footprint().descriptors <= first.descriptors)
    eventually(lambda: footprint().threads <= first.threads)
    assert trail[-1].objects < first.objects + 1000
    assert trail[-1].megabytes < first.megabytes + 10
    assert query(bank.path, "SELECT count(*) FROM task_trajectories") == [(count,)]
