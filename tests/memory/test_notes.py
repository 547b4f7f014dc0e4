import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_flow import MemoryStore, ReasoningBank
from claude_flow.memory.search.text import words
from tests.support import query, stored_bytes


def contents(entries):
    return [entry.content for entry in entries]


def test_write_read_list_and_delete(notes):
    first = notes.write("a", "One\0雪", "result", "best", {"accuracy": 0.8, "tags": ["x"]})
    second = notes.write("b", "Two", key="best")
    assert notes.get(first).metadata == {"accuracy": 0.8, "tags": ["x"]}
    assert contents([notes.get_by_key("best"), notes.get_by_key("best", "a")]) == ["Two", "One\0雪"]
    assert contents(notes.list(type="result")) == contents(notes.list("a")) == ["One\0雪"]
    assert notes.stats() == {"total": 2, "by_type": {"observation": 1, "result": 1}}
    assert (notes.delete(second), notes.delete(second), notes.get(10**30)) == (True, False, None)
    assert notes.search("Two") == query(notes.path, "SELECT 1 FROM memory_fts('two')") == []


def test_a_note_can_be_found_at_once_by_a_reader_that_may_not_write(notes):
    notes.write("a", "The walrus naps")
    with closing(sqlite3.connect(f"file:{notes.path}?mode=ro", uri=True)) as connection:
        assert contents(MemoryStore(connection).search("walrus")) == ["The walrus naps"]


def test_newest_first_is_exact_within_a_millisecond(notes):
    ids = [notes.write("a", "Note") for _ in range(30)]
    query(notes.path, "UPDATE memory SET created_at = '2031-01-01T00:00:00.000'")
    assert [note.memory_id for note in notes.list(limit=10, offset=5)] == ids[::-1][5:15]


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "rumour"}, "observation, result, skill, insight, error"),
        ({"content": " "}, "blank"),
        ({"content": b"bytes"}, "must be text"),
        ({"content": "\ud800"}, "Unicode"),
        ({"content": "é" * (2**19 + 1)}, "1 MB"),
        ({"agent_id": ""}, "agent_id"),
        ({"metadata": [1]}, "JSON object"),
        ({"metadata": {"a": {1, 2}}}, "no set"),
        ({"metadata": {"a": float("nan")}}, "no nan"),
        ({"metadata": {1: 2}}, "keys are strings"),
        ({"metadata": nested(101)}, "100 levels"),
    ],
    ids=range(11),
)
def test_bad_notes_are_refused(notes, fields, message):
    with pytest.raises(ValueError, match=message):
        notes.write(**{"agent_id": "a", "content": "Note"} | fields)
    assert notes.stats()["total"] == 0


def test_a_1_mb_note_is_searchable_to_its_end(notes):
    content = ("word " * 2**18)[: 2**20 - 7] + " needle"
    notes.write("a", content, metadata=nested(100))
    assert contents(notes.search("needle")) == [content]


def test_everything_is_scrubbed_unless_asked_and_keys_stay_distinct(notes):
    for name in ("ada", "bob"):
        mail = f"{name}@example.org"
        notes.write(
            mail,
            f"{name} is {mail}",
            key=f"user:{mail}",
            metadata={mail: [mail], "password": "example"},
        )
    assert b"example" not in stored_bytes(notes.path)
    assert notes.get_by_key("user:ada@example.org").content == "ada is [EMAIL]"
    assert contents(notes.list("bob@example.org")) == ["bob is [EMAIL]"]
    assert notes.get(notes.write("a", "ada@example.org", scrub=False)).content == "ada@example.org"


class TestBorrowedConnection:
    @pytest.mark.parametrize("where", [":memory:", "mine.db"])
    def test_it_is_used_and_left_as_it_was(self, where):
        with closing(sqlite3.connect(where)) as connection:
            factory = connection.row_factory = lambda cursor, row: {"row": row}
            with MemoryStore(connection) as notes:
                notes.write("a", "Ensemble voting")
                assert len(notes.search("ensemble")) == 1
            assert (connection.row_factory, connection.in_transaction) == (factory, False)
            assert connection.execute("SELECT count(*) FROM memory").fetchone() == {"row": (1,)}

    def test_the_callers_transaction_stays_the_callers(self):
        with closing(sqlite3.connect("mine.db")) as connection:
            notes = MemoryStore(connection)
            connection.execute("BEGIN")
            notes.write("a", "Undone")
            connection.rollback()
            assert notes.list() == []


def test_another_programs_memory_table_is_untouched_and_ours_still_work():
    query("theirs.db", "CREATE TABLE memory AS SELECT 'theirs' AS value")
    MemoryStore("theirs.db").write("a", "Note")
    assert MemoryStore("theirs.db").search("note")
    assert ReasoningBank("theirs.db").add("Task", "Advice")
    assert query("theirs.db", "SELECT * FROM memory") == [("theirs",)]


def test_rows_written_with_plain_sql_are_found(notes):
    notes.write("a", "First")
    query(notes.path, "INSERT INTO memory (agent_id, content) VALUES ('b', 'Kafka')")
    query(notes.path, "UPDATE memory SET content = 'Edited' WHERE agent_id = 'a'")
    assert [len(notes.search(word)) for word in ("kafka", "edited", "first")] == [1, 1, 0]


STORED = {
    "chain": "Chain of thought reasoning improved accuracy",
    "thought": "A thought on the supply chain: reasoning error",
    "vote": "Ensemble voting is running in deployment",
    "wont": "It won't open lib/io.py since 2031-04-09",
    "map": 'std::map is NOT ordered by "insertion" 🙂',
    "upload": "upload retries stop after the token expires",
    "cache": "今天修复了redis缓存错误",
    "lease": "renewLeaseTimer leaks in JavaScript",
    "cafe": "Le Café de Søren, Straße",
    "null": "Warning: column is NOT NULL",
}


@pytest.fixture(scope="module")
def corpus():
    store = MemoryStore(":memory:")
    for name, content in STORED.items():
        store.write(name, content)
    return store


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ('"chain of thought"', "chain"),
        ('"thought of chain"', ""),
        ("reasoning NOT error", "chain"),
        ("reasoning AND NOT error", "chain"),
        ("ensemble OR upload", "upload vote"),
        ("ensemble AND upload", ""),
        ("accurac*", "chain"),
        ("runni*", "vote"),
        ("deploy*", "vote"),
        ("reasons improving", "chain"),
        ("ensemble banana", "vote"),
        ('find "supply chain" problems', "thought"),
        ('it says "no such phrase" about upload', "upload"),
        ("won't", "wont"),
        ("lib/io.py", "wont"),
        ("2031-04-09", "wont"),
        ("std::map", "map"),
        ("NOT", "map null"),
        ("column is NOT NULL", "null"),
        ('"', "map"),
        ("🙂", "map"),
        (" ", ""),
        ("why does my upload die when a token expires?", "upload"),
        ("缓存", "cache"),
        ("误", "cache"),
        ("redis", "cache"),
        ("lease", "lease"),
        ("javascript", "lease"),
        ("renew_lease_timer", "lease"),
        ("CAFE soren strasse", "cafe"),
        ("content:x'; DROP TABLE memory; --", ""),
    ],
)
def test_search_takes_what_people_type(corpus, typed, expected):
    assert sorted(note.agent_id for note in corpus.search(typed)) == expected.split()


def test_search_ranks_and_filters(notes):
    notes.write("a", "Ensemble, among a great many other things that were tried", "error")
    notes.write("b", "Ensemble voting", key="majority")
    assert [note.agent_id for note in notes.search("ensemble")] == ["b", "a"]
    assert [note.agent_id for note in notes.search("ensemble voting banana")] == ["b", "a"]
    assert notes.search("ensemble voting", type="error") == notes.search("ensemble", agent_id="a")
    plus = notes.write("c", "Templates in C++ are slow to compile")
    notes.write("c", "Plain C")
    assert notes.search("C++")[0].memory_id == plus
    assert notes.search("majority") == notes.search("ensemble", limit=1)


syntax = st.sampled_from(
    [*'"*()^:+-{},', "OR", "NOT", "AND", "NEAR", " ", " ", "chain", "\0", "\ud800"]
)


@given(st.lists(syntax | st.text(max_size=3), max_size=20).map("".join))
def test_no_query_is_an_error(corpus, typed):
    assert {note.agent_id for note in corpus.search(typed)} <= STORED.keys()


@given(st.text(st.characters(codec="utf-8", exclude_characters='"*'), min_size=1).filter(words))
def test_a_note_is_found_by_its_own_text(text):
    store = MemoryStore(":memory:", scrub=False)
    store.write("a", text)
    assert contents(store.search(text)) == [text]


class TestInTheLoop:
    def test_relevant_notes_reach_the_real_model(self, model, run, notes):
        wanted = notes.write("scout", "Upload retries stop after the token expires", "error")
        notes.write("chef", "Proof sourdough overnight")
        result = run("Fix the upload retries", enable_memory=True)
        assert result.notes_used == [wanted]
        assert "Cross-Session Memory" in model.requests[0].prompt
        assert "> Upload retries stop" in model.requests[0].prompt

    def test_the_later_note_wins_though_the_clock_stepped_back(self, fake_agent, run, notes):
        notes.write("a", "Upload retries: 3", key="retries")
        query(notes.path, "UPDATE memory SET created_at = '2999-01-01', written_at = '2999-01-01'")
        later = notes.write("a", "Upload retries are now capped at five", key="retries")
        assert notes.get_by_key("retries").memory_id == later
        assert notes.search("upload retries")[0].memory_id == later
        assert run("Fix upload retries", enable_memory=True).notes_used[0] == later
        assert "from a, 2999-01-01" in fake_agent.prompts[0]

    def test_a_domain_sees_its_own_notes_and_those_with_none(self, fake_agent, run, notes):
        ids = [notes.write("a", f"Upload retries, {d}", domain=d) for d in ("api", "web", None)]
        used = run("Fix upload retries", enable_memory=True, memory_domain="api").notes_used
        assert sorted(used) == [ids[0], ids[2]]
        assert run("Fix upload retries", enable_memory=True).notes_used == ids[2:]

    def test_nothing_is_recalled_twice(self, fake_agent, run, notes, bank):
        bank.add("Fix upload retries", "Upload retries need a fresh token.")
        for content in ["Upload retries need a fresh token"] + ["Upload retries are capped"] * 2:
            notes.write("a", content)
        assert len(run("Fix upload retries", enable_memory=True).notes_used) == 1
        assert fake_agent.prompts[0].count("fresh token") == 1

    def test_the_relevant_part_of_a_long_note_is_shown(self, fake_agent, run, notes):
        notes.write(
            "a",
            "Fix it. Upload. "
            + "filler " * 9000
            + "Upload retries need a fresh token. "
            + "filler " * 9000,
        )
        run("Fix upload retries", enable_memory=True)
        assert "need a fresh token" in fake_agent.prompts[0]
