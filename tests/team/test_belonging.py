"""Nothing leaves unasked, a slip can be mended, and a sync neither hangs nor loses an edit."""

import time
from pathlib import Path

import psutil
import pytest

from claude_flow import (
    AgentExecutor,
    ProviderManager,
    ReasoningBank,
    SyncError,
    export_memory,
    import_memory,
)
from claude_flow.memory.sharing.sync import background, server
from tests.postgres import ask, dump
from tests.support import query
from tests.team.replicas import Released, Replica, settle, stalling

SECRET = "Project Nightjar"
UNTOUCHED = "SELECT to_regclass('claude_flow_events') IS NULL"


def test_a_file_sends_nothing_until_it_joins_and_says_so_once(model, cli, team):
    ProviderManager().configure_reasoning_bank(sync_url=team)
    said = [cli("agent", "run", "coder", task, "--enable-memory").stderr for task in ("One", "Two")]
    cli("agent", "memory", "rule", "Be brief")
    cli("agent", "memory", "erase", SECRET, "--yes")
    assert (["has not joined" in each for each in said], ask(team, UNTOUCHED)) == (
        [True, False],
        [(True,)],
    )

    assert "will send lessons: 2, rules: 1, notes: 0, runs" in cli("agent", "memory", "sync").stderr
    cli("agent", "run", "coder", "Three", "--enable-memory")
    assert "Three" in dump(team)


def test_a_file_syncs_by_itself_only_with_its_own_team(model, cli, postgres, team, monkeypatch):
    ReasoningBank().sync(team)
    for url in (other := postgres.new_database(), f"{team}?project=another"):
        monkeypatch.setenv("CLAUDE_FLOW_SYNC_URL", url)
        assert "has not joined" in cli("agent", "run", "coder", "Private", "--enable-memory").stderr
    assert (ask(other, UNTOUCHED), "Private" in dump(team)) == ([(True,)], False)


def test_a_restore_neither_joins_nor_leaves(team, alice, bob):
    alice.add("Task", "Advice"), bob.add("Task", "Private")
    alice.backup("before.db"), alice.sync(team), alice.backup("after.db")
    alice.restore("before.db"), bob.restore("after.db")
    assert (alice.sync(team).joined, bob.sync(team).joined) == (False, True)


def test_the_demo_doctor_and_fixtures_touch_no_real_memory_or_server(
    agentic_flow, cli, team, pytester, monkeypatch
):
    real = Path("real.db").absolute()
    with ReasoningBank(real) as bank:
        bank.sync(team)
    monkeypatch.setenv("CLAUDE_FLOW_SYNC_URL", team)
    monkeypatch.setenv("CLAUDE_FLOW_DB_PATH", str(real))
    ProviderManager().configure_reasoning_bank(enabled=True, sync_url=team, database=real)
    before = real.read_bytes(), ProviderManager().path.read_bytes()
    assert cli("demo").stderr == ""
    cli("doctor")
    pytester.makepyfile(
        """
        import claude_flow, pytest

        @pytest.mark.parametrize("fixture", ["fake_agent", "scripted_provider"])
        def test_it(request, fixture):
            request.getfixturevalue(fixture)
            with claude_flow.AgentExecutor() as executor:
                assert executor.execute(agent="coder", task="Hi", enable_memory=True).warnings == []
            claude_flow.ProviderManager().set_default_provider("gemini")
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=2)
    assert (real.read_bytes(), ProviderManager().path.read_bytes()) == before
    assert ask(team, "SELECT count(*) FROM claude_flow_events") == [(0,)]


def test_a_single_run_uses_a_teammates_latest_rule(model, team, alice, bob, monkeypatch):
    monkeypatch.setattr(background, "FIRST_PULL_SECONDS", 30)
    rule = alice.add_rule("Use tabs")
    settle(team, alice, bob)
    alice.update(rule, "Use spaces"), alice.sync(team)
    executor = AgentExecutor(env={"CLAUDE_FLOW_SYNC_URL": team})
    assert (
        "Use spaces" in executor.execute(agent="coder", task="Hi", memory_database=bob.path).prompt
    )


def test_many_joined_tenants_keep_few_threads_and_all_their_runs(fake_agent, team, monkeypatch):
    monkeypatch.setattr(background, "_MOST_FILES", 2)
    monkeypatch.setattr(background, "LAST_SYNC_SECONDS", 30)
    executor, threads = AgentExecutor(env={"CLAUDE_FLOW_SYNC_URL": team}), []
    for number in range(10):
        ReasoningBank(f"{number}.db").sync(team)
        executor.execute(agent="coder", task=f"Task {number}", memory_database=f"{number}.db")
        threads.append(psutil.Process().num_threads())
    executor.close()
    assert threads[-1] <= threads[1] + 4
    assert all(f"Task {number}" in dump(team) for number in range(10))


@pytest.mark.parametrize("eraser_is_first", [True, False])
def test_what_is_written_after_an_erasure_is_kept(team, alice, bob, eraser_is_first):
    settle(team, alice, bob)
    bob.add("Earlier", SECRET)
    alice.erase(SECRET)
    time.sleep(0.002)
    bob.add("Later", SECRET), bob.notes.write("b", SECRET), bob.run(f"Later {SECRET}")
    settle(team, *((alice, bob) if eraser_is_first else (bob, alice)))
    carol = Replica("carol")
    carol.sync(team)
    for each in (alice, bob, carol):
        assert sorted(lesson.task for lesson in each.list()) == ["Later", f"Later {SECRET}"]
        assert (each.notes.stats()["total"], len(each.runs())) == (1, 1)


def test_a_person_revives_for_the_team_and_a_stale_copy_cannot(team, alice, bob, cli, monkeypatch):
    monkeypatch.setenv("CLAUDE_FLOW_SYNC_URL", team)
    rule, other = alice.add_rule("Use tabs"), alice.add_rule("Be brief")
    alice.run(f"Describe {SECRET}"), alice.notes.write("a", SECRET)
    settle(team, alice, bob)
    alice.backup("backup.db"), export_memory("old.jsonl", alice.path)
    alice.forget(rule), alice.forget(other), alice.erase(SECRET)
    settle(team, alice, bob)

    bob.restore("backup.db"), import_memory("old.jsonl", alice.path)
    settle(team, bob, alice)
    assert alice.contents() == bob.contents() == ({}, [], {})

    revive = ["agent", "memory", "revive", "backup.db", "--db", alice.path]
    assert "Use tabs" in cli(*revive, code=2).stderr
    cli(*revive, rule, "--yes")
    bob.sync()
    assert [each.id for each in bob.list(kind="rule")] == [rule]
    assert alice.revive("backup.db").rules == [other]
    settle(team, alice, bob, carol := Replica("carol"))
    assert alice.contents() == bob.contents() == carol.contents()
    assert [len(part) for part in carol.contents()] == [3, 1, 1]


def test_edits_to_different_fields_all_hold(team, alice, bob):
    lesson, carol = alice.add("Rotate the logs", "Use cron"), Replica("carol")
    settle(team, alice, bob, carol)
    alice.update(lesson, title="Logs", confidence=0.95)
    bob.update(lesson, "Use logrotate")
    carol.update(lesson, task="Trim the logs", domain="ops")
    settle(team, alice, bob, carol)
    assert alice.contents() == bob.contents() == carol.contents()
    now = bob.get(lesson)
    assert (now.title, now.confidence, now.content, now.task, now.domain) == (
        "Logs",
        0.95,
        "Use logrotate",
        "Trim the logs",
        "ops",
    )


def test_two_machines_that_use_one_task_id_keep_both_runs(fake_agent, run, team, alice, bob):
    for bank, task in ((alice, "First"), (bob, "Second")):
        run(task, memory_database=bank.path, memory_task_id="id")
    settle(team, alice, bob)
    assert alice.contents() == bob.contents()
    alice.feedback("id", False, answer="Right")
    assert {each.task: each.right_answer for each in alice.runs()} == {
        "First": None,
        "Second": "Right",
    }


def test_another_programs_memory_table_is_left_alone(team, alice):
    alice.notes.write("a", SECRET), alice.sync(team), export_memory("out", alice.path)
    Path("bob").mkdir()
    query("bob/memory.db", "CREATE TABLE memory AS SELECT 'theirs' AS anything")
    bob = Replica("bob")
    assert (import_memory("out", bob.path)["notes"], bob.sync(team).warnings) == (1, [])
    assert len(bob.notes.search("nightjar")) == len(bob.erase(SECRET).notes) == 1
    assert query(bob.path, "SELECT * FROM memory") == [("theirs",)]
    assert query(bob.path, "SELECT name FROM sqlite_master WHERE tbl_name = 'memory'") == [
        ("memory",)
    ]


def test_a_server_that_stalls_meets_a_deadline_and_the_rest_is_queued(team, alice, monkeypatch):
    monkeypatch.setattr(server, "STATEMENT_SECONDS", 0.5)
    alice.add("Task", SECRET)
    with stalling(team) as relay:
        monkeypatch.setenv("CLAUDE_FLOW_SYNC_URL", relay.url)
        alice.sync()
        relay.stall_at = b"SELECT seq, nonce, format"
        with pytest.raises(SyncError, match="stopped answering"):
            alice.sync()
        assert "has not reached the team yet" in alice.erase(SECRET).warnings[0]
        assert (alice.list(), SECRET in dump(team)) == ([], True)
        relay.stall_at = None
        monkeypatch.setattr(server, "STATEMENT_SECONDS", 30)
        alice.sync()
    assert SECRET not in dump(team)


def test_the_last_release_keeps_working_beside_us_and_loses_nothing_by_upgrading(team, alice, bob):
    with Released("old") as old:
        lesson = old.add("Rotate the logs", "Use cron")
        old.add("Shared", SECRET), old.sync(team)
        settle(team, alice, bob)
        alice.update(lesson, title="Logs"), bob.update(lesson, "Use logrotate")
        old.add("Not sent yet", SECRET)
        alice.erase(SECRET)
        old.add("Later", SECRET)
        settle(team, alice, bob)
        assert "Upgrade claude-flow" in old.sync(team)["warnings"][0]
        assert (old.get(lesson)["title"], old.get(lesson)["content"]) == ("Logs", "Use logrotate")
        assert "Shared" not in [each["task"] for each in old.list()]
    upgraded = Replica("old")
    assert not upgraded.sync(team).joined
    settle(team, upgraded, alice, bob)
    assert upgraded.contents() == alice.contents() == bob.contents()
    assert sorted(each.task for each in bob.list()) == ["Later", "Rotate the logs"]
