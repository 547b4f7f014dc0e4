"""Files that KAOS, git and other programs have made."""

import subprocess
from pathlib import Path

import kaos
import kaos.memory
import pytest

from claude_flow import (
    InvalidInputError,
    MemoryStore,
    ReasoningBank,
    StoreError,
    export_memory,
    import_memory,
)
from tests.support import query, stored_bytes


@pytest.fixture(params=["KAOS", "us"])
def both(request):
    """Their store and ours on one connection, in a file that either of us made."""
    if request.param == "us":
        with MemoryStore("project.db") as first:
            first.write("early", "Written before KAOS came")
    project = kaos.Kaos("project.db")
    yield project, kaos.memory.MemoryStore(project.conn), MemoryStore(project.conn)
    project.close()


def test_each_finds_what_the_other_wrote(both):
    project, theirs, ours = both
    agent = project.spawn("writer")
    first = theirs.write(agent, "Retry uploads with renewLease", "skill", "retry", {"n": 1})
    second = ours.write("unregistered", "Voting raised the accuracy", "result", "best", {"n": 2})
    third = theirs.write(agent, "Written after we came")

    for store in (theirs, ours, MemoryStore("project.db")):
        found = [store.search(words) for words in ("retry uploads", "voting accuracy", "after")]
        assert [[note.memory_id for note in notes] for notes in found] == [
            [first],
            [second],
            [third],
        ]
        assert [store.get_by_key(key).metadata["n"] for key in ("retry", "best")] == [1, 2]
    assert ours.search("lease")[0].memory_id == first
    assert theirs.stats() == ours.stats()

    theirs.search("voting", record_hits=True, requesting_agent_id=agent)
    assert ours.delete(second)
    assert theirs.delete(first)
    assert theirs.search("voting") == ours.search("retry") == []
    project.write(agent, "/a.txt", b"KAOS still works")
    assert project.read(agent, "/a.txt") == b"KAOS still works"
    assert query("project.db", "PRAGMA foreign_key_check") == []


def test_kaos_notes_are_exported_imported_and_erased(both):
    project, theirs, _ = both
    theirs.write(project.spawn("writer"), "The codeword is qzxvkw")
    export_memory("theirs.jsonl", "project.db")
    import_memory("theirs.jsonl", "mine.db")
    MemoryStore("mine.db").write("me", "A reply")
    export_memory("mine.jsonl", "mine.db")
    assert import_memory("mine.jsonl", "project.db")["notes"] == len(theirs.search("reply")) == 1
    assert len(ReasoningBank("project.db").erase("qzxvkw").notes) == 1
    assert b"qzxvkw" not in stored_bytes("project.db")


@pytest.mark.parametrize(
    ("table", "use"),
    [
        ("patterns", lambda: ReasoningBank("theirs.db").add("Task", "Advice")),
        ("patterns", lambda: ReasoningBank("theirs.db").consolidate()),
        ("other", lambda: import_memory("bad", "theirs.db")),
        ("other", lambda: export_memory("missing/out", "theirs.db")),
    ],
)
def test_a_refusal_changes_neither_bytes_nor_mode(project, table, use):
    query("theirs.db", f"CREATE TABLE {table} AS SELECT 'theirs' AS value")
    Path("theirs.db").chmod(0o664)
    Path("in").write_text('{"format": "claude-flow-memory", "version": 1}\n')
    Path("bad").write_text(Path("in").read_text() + "{")

    def files():
        return {file: (file.read_bytes(), file.stat().st_mode) for file in project.iterdir()}

    before = files()
    with pytest.raises((StoreError, InvalidInputError)):
        use()
    assert files() == before


@pytest.mark.parametrize("bare", [False, True])
def test_worktrees_share_a_memory_unless_one_has_its_own(project, monkeypatch, bare):
    def git(*args, cwd="main"):
        settings = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        subprocess.run(["git", *settings, *args], cwd=project / cwd, check=True)

    def memory_in(folder):
        monkeypatch.chdir(project / folder)
        return ReasoningBank().path

    git("init", "-q", "main", cwd=".")
    git("commit", "-q", "--allow-empty", "-m", "First")
    git("clone", "-q", "--bare", "main", "bare.git", cwd=".")
    repository = "bare.git" if bare else "main"
    for name in ("one", "two"):
        git("worktree", "add", "-q", f"../{name}", cwd=repository)
    (project / "two/src").mkdir()
    assert memory_in("one") == memory_in("two/src") == project / repository / ".swarm/memory.db"
    ReasoningBank(project / "two/.swarm/memory.db").initialize()
    assert memory_in("two/src") == project / "two/.swarm/memory.db"


@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@host/db", "postgres://host", "mysql://h/d"]
)
def test_a_url_is_no_database(project, cli, url, monkeypatch):
    said = cli("agent", "memory", "init", "--db", url, code=2).stderr
    assert ("sync" in said, "hunter2" in said) == (True, False)
    with pytest.raises(InvalidInputError, match="sync"):
        MemoryStore(Path(url))
    monkeypatch.setenv("CLAUDE_FLOW_DB_PATH", url)
    with pytest.raises(InvalidInputError, match="sync"):
        ReasoningBank()
    assert list(project.iterdir()) == []
