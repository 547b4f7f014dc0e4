"""Runs with injected faults. The long one is `tests/run -m soak`."""

import asyncio
import gc
import random
import sys
import threading

import psutil
import pytest

from claude_flow import AsyncAgentExecutor
from claude_flow.testing import Response
from tests.support import PROVIDERS, children, eventually, query

FAULTS = {
    "fine": (lambda answer: Response(answer, packet_size=64), None),
    "refused": (lambda answer: Response(answer, 401), "auth"),
    "limited": (lambda answer: Response(answer, 429), "rate_limit"),
    "cut": (lambda answer: Response(answer, ending="cut"), "incomplete"),
    "empty": (lambda answer: Response(""), "empty"),
    "silent": (lambda answer: Response(answer, ending="hang"), "timeout"),
    "cancelled": (lambda answer: Response(answer, ending="hang"), "cancelled"),
}


def misbehave(request):
    fault, number = request.prompt.split()[-2:]
    return FAULTS[fault][0](number)


async def soak(executor, numbers):
    slots = asyncio.Semaphore(4)

    async def one(number):
        chance = random.Random(number)
        fault, moment = chance.choice(["fine", *FAULTS]), chance.uniform(0.01, 1.5)
        call = executor.execute(
            agent="coder",
            task=f"Soak {fault} {number}",
            provider=chance.choice(PROVIDERS),
            enable_memory=True,
            timeout=moment * 1000 if fault == "silent" else 60_000,
        )
        async with slots:
            try:
                result = await asyncio.wait_for(call, moment if fault == "cancelled" else None)
            except TimeoutError:
                assert fault == "cancelled"
                return
        assert (result.error_kind, result.success) == (FAULTS[fault][1], fault == "fine")
        assert fault != "fine" or result.output == str(number)

    await asyncio.gather(*map(one, numbers))


def footprint(model):
    model.requests.clear()
    gc.collect()
    process = psutil.Process()
    return (
        process.num_fds(),
        threading.active_count(),
        process.memory_info().rss,
        sys.getallocatedblocks(),
    )


@pytest.mark.parametrize("count", [50, pytest.param(1000, marks=pytest.mark.soak)])
def test_no_false_success_no_orphan_no_growth(model, bank, count):
    model.script(misbehave)
    executor, batch, trail = AsyncAgentExecutor(), max(25, count // 10), []
    for start in range(0, count, batch):
        asyncio.run(soak(executor, range(start, start + batch)))
        assert children() == []
        trail.append(footprint(model))
    print("descriptors, threads, bytes and Python blocks after each batch:", *trail, sep="\n")

    descriptors, threads, memory, _ = trail[0]
    eventually(lambda: footprint(model)[0] <= descriptors and footprint(model)[1] <= threads)
    assert trail[-1][2] < memory + 25 * 2**20
    assert query(bank.path, "SELECT count(*) FROM task_trajectories") == [(count,)]
