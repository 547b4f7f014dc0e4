"""Programs of the kinds that the ReasoningBank plan and KAOS's memory guide show, in Python."""

import asyncio
import json
import sqlite3

from claude_flow import AsyncAgentExecutor, ProviderManager
from claude_flow.memory import MemoryStore


def test_an_awaited_executor_starts_recalls_learns_and_consolidates(model):
    async def program():
        executor = AsyncAgentExecutor()
        await executor.initializeMemory(".test/memory.db")
        assert (await executor.getMemoryStats()).enabled
        assert await executor.retrieveMemories("Add a cart", {"k": 3, "domain": "web"}) == []
        for number in range(20):
            options = {"agent": "coder", "task": f"Add page {number}", "enableMemory": True}
            result = await executor.execute(options)
            assert (result.memoryLearned, len(result.newMemoryIds)) == (True, 1)
        return await executor.getMemoryStats()

    assert asyncio.run(program()).lastConsolidation


def test_awaited_settings_turn_memory_on(model, run):
    async def program():
        manager = ProviderManager()
        await manager.setReasoningBankEnabled(True)
        await manager.configureReasoningBank({"retrievalK": 5})

    asyncio.run(program())
    assert ProviderManager().getReasoningBankConfig().retrievalK == 5
    assert run().memoryLearned


def test_notes_over_a_connection_and_from_the_command_line(cli):
    connection = sqlite3.connect("shared.db")
    notes = MemoryStore(connection)
    facts = {"type": "result", "key": "best", "metadata": {"seconds": 4}}
    number = notes.write(agent_id="tuner", content="An index sped up the report.", **facts)
    notes.write("tester", "The report timed out.", type="error")
    for query in ("index report", '"sped up"', "report NOT timed", "index OR cache", "inde*"):
        assert notes.search(query, limit=5)[0].memory_id == number
    assert [note.agent_id for note in notes.search("report", type="error")] == ["tester"]
    assert notes.search("timed", agent_id="tuner") == []
    assert notes.list(offset=1, limit=1) == [notes.get(number)] == [notes.get_by_key("best")]
    assert notes.delete(number)
    assert notes.stats()["total"] == 1
    connection.close()

    cli("memory", "write", "tuner", "Caching helped.", "--type", "insight", "--key", "cache")
    assert "Caching helped." in cli("memory", "ls", "--type", "insight", "--limit", 5).stdout
    [found] = json.loads(cli("--json", "memory", "search", "caching").stdout)
    assert found["content"] == "Caching helped."
