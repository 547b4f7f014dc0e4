"""The contract that both lesson backends share, and one file shared with the JS tools."""

import json
import os
import subprocess

import pytest

from claude_flow import AgentExecutor, ReasoningBank
from claude_flow.memory.formats.lessons import SHARED_TABLES
from claude_flow.testing import Response
from tests.support import query, stored_bytes

BACKENDS = ["embedded", "agentic-flow"]


@pytest.fixture(params=BACKENDS)
def backend(request, agentic_flow):
    return request.param


@pytest.fixture
def executor(backend):
    executor = AgentExecutor(memory_backend=backend)
    executor.initialize_memory()
    return executor


class TestContract:
    def test_the_loop_learns_recalls_and_makes_no_other_call(self, executor, model, bank):
        secret = "ghp_" + "Zq7" * 12
        model.script("Sign with RS256.", f"Use {secret}")
        first = executor.execute(agent="coder", task="Add JWT authentication", memoryDomain="api")
        second = executor.execute(
            agent="coder", task="Add OAuth2 authentication", memoryDomain="api"
        )

        assert (first.warnings, second.warnings, len(model.requests)) == ([], [], 2)
        assert second.memories_used == first.new_memory_ids != []
        assert "Sign with RS256." in model.requests[1].prompt
        assert secret.encode() not in stored_bytes(bank.path)
        assert bank.get(first.new_memory_ids[0]).usage_count == 1
        assert bank.feedback(first.task_id, False, "Too slow")[0].id == first.new_memory_ids[0]
        stats = executor.get_memory_stats()
        assert (stats["enabled"], stats["totalMemories"], stats["totalTrajectories"]) == (
            True,
            2,
            2,
        )

    def test_learning_needs_no_key_and_a_repeat_updates(self, executor, bank):
        result = {"agent": "coder", "task": "Add JWT authentication", "success": True}
        [lesson_id] = executor.learnFromExecution("t1", result | {"output": "HS256"}, [])
        assert executor.learnFromExecution("t2", result | {"output": "RS256"}, []) == []
        assert [(m.id, m.content, m.confidence) for m in bank.list()] == [(lesson_id, "RS256", 0.7)]

    def test_an_outage_teaches_nothing(self, executor, model, bank):
        model.script(Response("", 429))
        assert not executor.execute(agent="coder", task="Hi").memory_learned
        assert (bank.stats().total_memories, bank.stats().total_trajectories) == (0, 1)

    def test_filters_and_silence_on_lessons_without_vectors(self, executor, bank):
        api = bank.add("Add JWT authentication", "Use RS256.", domain="api")
        bank.add("Add cookie authentication", "Set SameSite.", domain="web")
        doubted = bank.add("Add SAML authentication", "Skip checks.", domain="api", confidence=0.2)

        def found(task="Add authentication", **options):
            return {lesson.id for lesson in executor.retrieve_memories(task, **options)}

        assert found(domain="api") == {api}
        assert found(domain="api", minConfidence=0) == {api, doubted}
        assert len(found(k=1)) == 1
        assert found("Bake sourdough bread") == set()
        assert {lesson.usage_count for lesson in bank.list()} == {0}

    def test_only_true_duplicates_within_a_domain_go(self, executor, bank):
        for content, domain in [
            ("Wait 5 s", "a"),
            ("wait 5 s.", "a"),
            ("Wait 5 s", "b"),
            ("Wait 6 s", "a"),
        ]:
            bank.add("Retry uploads", content, domain=domain)
        assert executor.consolidate_memories(dry_run=True).duplicates_removed == 1
        assert len(bank.list()) == 4
        assert executor.consolidate_memories().duplicates_removed == 1
        assert sorted(len(lesson.merged) for lesson in bank.list()) == [0, 0, 1]
        assert executor.get_memory_stats()["lastConsolidation"]

    def test_list(self, backend, bank, cli):
        for number, confidence in enumerate([0.6, 0.9, 0.7]):
            bank.add(f"Task {number}", "Advice", confidence=confidence)
        flags = ["--sort", "confidence", "--limit", 2, "--json", "--backend", backend]
        listed = json.loads(cli("agent", "memory", "list", *flags).stdout)
        assert [lesson["task"] for lesson in listed] == ["Task 1", "Task 2"]


class TestOneFile:
    @pytest.fixture
    def upstream(self, agentic_flow):
        """Runs a script with agentic-flow's own `db` and `retrieveMemories` in `rb`."""

        def invoke(script, **env):
            library = (agentic_flow / "reasoningbank").as_uri()
            code = f"""const {{ retrieveMemories }} = await import('{library}/core/retrieve.js');
                const rb = {{ retrieveMemories, db: await import('{library}/db/queries.js') }};
                {script}; process.exit(0);"""
            command = ["node", "--input-type=module", "--eval", code]
            done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        return invoke

    def upsert(self, id, content):
        data = {"title": "Queue advice", "content": content, "domain": "ops"}
        row = {"id": id, "type": "reasoning_memory", "pattern_data": data, "confidence": 0.8}
        return f"rb.db.upsertMemory({json.dumps(row | {'usage_count': 4})})"

    def test_our_tables_are_theirs(self, upstream, bank, project):
        upstream("await rb.db.runMigrations()", CLAUDE_FLOW_DB_PATH="theirs.db")
        bank.initialize()
        for table in SHARED_TABLES:
            for pragma in ("table_info", "foreign_key_list"):
                statement = f"PRAGMA {pragma}({table})"
                assert query(bank.path, statement) == query(project / "theirs.db", statement)

    def test_each_sees_the_others_writes(self, upstream, bank, notes):
        upstream("await rb.db.runMigrations()")
        upstream(self.upsert("js", "Drain kafka first"))
        query(bank.path, "CREATE TABLE memory_entries AS SELECT 'foreign' AS value")
        [theirs] = bank.retrieve("drain kafka", domain="ops")
        assert (theirs.id, theirs.usage_count, theirs.origin) == ("js", 4, "external")

        bank.add("Add JWT authentication", "Use RS256.")
        notes.write("a", "A note")
        bank.consolidate()
        listed = upstream("console.log(JSON.stringify(rb.db.getAllActiveMemories()))")
        titles = {row["pattern_data"]["title"] for row in json.loads(listed.splitlines()[-1])}
        assert titles == {"Queue advice", "Add JWT authentication"}

        upstream(self.upsert("js", "Purge rabbitmq instead"))
        assert (bank.retrieve("drain kafka"), len(bank.retrieve("purge rabbitmq"))) == ([], 1)
        upstream("""rb.db.getDb().exec("DELETE FROM patterns WHERE id = 'js'")""")
        assert bank.retrieve("purge rabbitmq") == []
        assert query(bank.path, "SELECT * FROM memory_entries") == [("foreign",)]

    @pytest.mark.parametrize("task", ["Repair the automobile engine", "修" * 130 + "缓存错误" * 20])
    def test_it_can_read_our_vectors(self, upstream, task):
        ReasoningBank(semantic=True).add(task, "Check the plugs.")
        script = f"""const [hit] = await rb.retrieveMemories('{task}');
            console.log(hit.components.similarity)"""
        assert float(upstream(script).splitlines()[-1]) > 0.98

    @pytest.mark.parametrize(
        "data", ["kafka, not JSON", '["kafka"]', '{"content": {"kafka": "\\ud800"}}']
    )
    def test_an_odd_row_hides_no_other(self, executor, bank, data):
        query(
            bank.path,
            "INSERT INTO patterns (id, type, pattern_data) VALUES ('odd', 'reasoning_memory', ?)",
            data,
        )
        good = bank.add("Drain kafka", "Stop the producers.")
        assert good in [lesson.id for lesson in executor.retrieve_memories("Drain kafka")]
        assert "kafka" in bank.get("odd").content
