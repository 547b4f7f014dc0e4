import pytest

from claude_flow import ReasoningBank
from claude_flow.bank import embedded
from tests.support import query

TASK = "Configure the HTTP client"


def test_duplicates_merge_and_keep_their_history(bank):
    ids = [bank.add(TASK, content) for content in ("Use the pool.", "use  pool", "Use the POOL!")]
    query(bank.path, "UPDATE patterns SET usage_count = 2")
    preview = bank.consolidate(dry_run=True)
    assert (preview.duplicates_removed, len(bank.list())) == (2, 3)
    assert bank.stats().last_consolidation is None

    assert bank.consolidate().merged == preview.merged
    [heir] = bank.list()
    assert (heir.usage_count, sorted([heir.id, *heir.merged])) == (6, sorted(ids))
    assert {bank.get(lesson_id).id for lesson_id in ids} == {heir.id}


@pytest.mark.parametrize(
    ("one", "other", "contradiction"),
    [
        ("Set the timeout to 30 seconds", "Set the timeout to 60 seconds", True),
        ("Back off by 1.5", "Back off by 15", True),
        ("Offset it by -5", "Offset it by 5", True),
        ("Retry on errors", "Don't retry on errors", True),
        ("Always use keep-alive", "Never use keep-alive", True),
        ("Stop when n < limit", "Stop when n > limit", False),
        ("Run rm -rf ./build", "Run rm -rf /build", False),
        ("Run git branch -d", "Run git branch -D", False),
        ("Take xs[1:]", "Take xs[:1]", False),
        ("Quote it as '$HOME'", 'Quote it as "$HOME"', False),
        ("Check if ready", "Check if !ready", False),
        ("Prefer httpx over urllib", "Prefer urllib over httpx", False),
        ("Reuse the session", "Do not log headers", False),
    ],
)
def test_lessons_that_differ_are_never_merged(bank, one, other, contradiction):
    first, second = bank.add(TASK, one), bank.add(TASK, other)
    report = bank.consolidate()
    assert (report.duplicates_removed, report.contradictions_detected) == (0, contradiction)
    assert bank.get(first).contradicts == [second] * contradiction
    assert bank.consolidate().contradictions_detected == 0


def test_domains_and_unrelated_tasks_are_kept_apart(bank):
    bank.add(TASK, "Use tabs", domain="web")
    bank.add(TASK, "Use tabs", domain="api")
    bank.add(TASK, "Do not use tabs")
    bank.add("Write a Makefile", "Use tabs")
    bank.add("Write a Makefile", "Use tabs", title="On staging only")
    report = bank.consolidate()
    assert (report.duplicates_removed, report.contradictions_detected) == (0, 0)


def test_only_what_is_stale_distrusted_and_no_persons_is_pruned(bank):
    stale, trusted, used, _ = (
        bank.add(f"Task {n}", "Advice", confidence=c) for n, c in enumerate([0.2, 0.7, 0.2, 0.2])
    )
    old = "UPDATE patterns SET created_at = '2020-01-01 00:00:00' WHERE id IN (?, ?, ?)"
    query(bank.path, old, stale, trusted, used)
    query(bank.path, "UPDATE patterns SET last_used = datetime('now') WHERE id = ?", used)
    persons = bank.add("Task 4", "Advice", confidence=0.2)
    query(bank.path, old, persons, persons, persons)
    by_a_run = "json_set(pattern_data, '$.origin', 'run', '$.evidence', 'unchecked')"
    query(bank.path, f"UPDATE patterns SET pattern_data = {by_a_run} WHERE id != ?", persons)
    assert bank.consolidate().pruned == [stale]
    assert len(bank.list()) == 4


def test_only_new_lessons_are_examined_but_against_all(bank):
    for number in range(30):
        bank.add(f"Task {number}", "Advice")
    assert bank.consolidate().items_processed == 30
    bank.add("Task 3", "Advice")
    report = bank.consolidate()
    assert (report.items_processed, report.duplicates_removed) == (1, 1)


def test_size_brings_advice_and_deletes_nothing(bank, monkeypatch):
    monkeypatch.setattr(embedded, "_ADVISED_SIZE", 2)
    for number in range(3):
        assert bank.stats().advice is None
        bank.add(f"Task {number}", "Advice")
    bank.consolidate()
    assert "consolidate" in bank.stats().advice


def test_the_work_grows_no_faster_than_the_bank(project):
    """In steps of SQLite's machine, which do not vary as times do. Every lesson needs a look."""

    def steps(size):
        bank, ticks = ReasoningBank(project / f"{size}.db"), []
        bank.initialize()
        query(
            bank.path,
            """WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?)
            INSERT INTO patterns (id, type, pattern_data) SELECT 'row' || i, 'reasoning_memory',
            json_object('task', 'Set the timeout', 'content', 'Wait ' || (i / 2)) FROM n""",
            size,
        )
        bank.initialize()
        bank._database._connection.set_progress_handler(lambda: ticks.append(1), 100)
        report = bank.consolidate()
        assert report.duplicates_removed == size // 2 <= report.contradictions_detected
        return len(ticks)

    assert steps(2000) < 11 * steps(200)
