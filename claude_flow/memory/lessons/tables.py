"""agentic-flow's ReasoningBank tables, and the index that we keep beside them."""

from types import ModuleType

from claude_flow.memory.changes import ledger
from claude_flow.memory.changes.version import Version
from claude_flow.memory.lessons import tally, trajectory_store
from claude_flow.memory.lessons.lesson import LESSON_TYPE, RULE_TYPE, Lesson
from claude_flow.memory.lessons.likeness import likeness, saying
from claude_flow.memory.scrub import digest
from claude_flow.memory.search import text
from claude_flow.memory.sqlite.connection import Sql
from claude_flow.memory.sqlite.schema import Schema, track_changes

COLUMNS = "p.pattern_data, p.confidence, p.id, p.usage_count, p.created_at, p.last_used"
IS_LESSON = f"p.type = '{LESSON_TYPE}'"
IS_RECORD = f"p.type IN ('{LESSON_TYPE}', '{RULE_TYPE}')"
VECTOR_LABEL = "claude-flow/all-MiniLM-L6-v2/q8"
_INDEXED_CHARACTERS = 20_000

_CREATED = "created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP"
_PATTERN = "REFERENCES patterns (id) ON DELETE CASCADE"

# The columns that the JS tools expect. A test compares them with a file made by the real CLI.
_SHARED_TABLES = {
    "patterns": f"""id TEXT PRIMARY KEY, type TEXT NOT NULL, pattern_data TEXT NOT NULL,
        confidence REAL NOT NULL DEFAULT 0.5, usage_count INTEGER NOT NULL DEFAULT 0, {_CREATED},
        last_used TEXT""",
    "pattern_embeddings": f"""id TEXT PRIMARY KEY {_PATTERN}, model TEXT NOT NULL,
        dims INTEGER NOT NULL, vector BLOB NOT NULL, {_CREATED}""",
    "pattern_links": f"""src_id TEXT NOT NULL {_PATTERN}, dst_id TEXT NOT NULL {_PATTERN},
        relation TEXT NOT NULL, weight REAL NOT NULL DEFAULT 1.0, {_CREATED},
        PRIMARY KEY (src_id, dst_id, relation)""",
    "task_trajectories": f"""task_id TEXT PRIMARY KEY, agent_id TEXT NOT NULL, query TEXT NOT NULL,
        trajectory_json TEXT NOT NULL, started_at TEXT, ended_at TEXT, judge_label TEXT,
        judge_conf REAL, judge_reasons TEXT, matts_run_id TEXT, {_CREATED}""",
    "consolidation_runs": f"""run_id TEXT PRIMARY KEY, items_processed INTEGER NOT NULL,
        duplicates_found INTEGER NOT NULL, contradictions_found INTEGER NOT NULL,
        items_pruned INTEGER NOT NULL, duration_ms INTEGER NOT NULL, {_CREATED}""",
    "matts_runs": f"""run_id TEXT PRIMARY KEY, task_id TEXT NOT NULL, mode TEXT NOT NULL,
        k INTEGER NOT NULL, status TEXT NOT NULL, summary TEXT, {_CREATED}""",
    "metrics_log": """id INTEGER PRIMARY KEY AUTOINCREMENT, metric_name TEXT NOT NULL,
        value REAL NOT NULL, timestamp TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP""",
}


def _format_1(sql: Sql) -> None:
    for table, columns in _SHARED_TABLES.items():
        sql(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
    for table, columns in (
        ("patterns p", COLUMNS),
        ("task_trajectories", trajectory_store.COLUMNS),
    ):
        sql(f"SELECT {columns} FROM {table} LIMIT 0")  # Another program's table of this name fails.
    sql("CREATE INDEX IF NOT EXISTS idx_patterns_confidence ON patterns (confidence DESC)")
    sql("CREATE INDEX cf_links_by_target ON pattern_links (dst_id)")

    # A changed lesson gets a new `doc`, so "what is new since" is always a range of numbers.
    sql(
        """CREATE TABLE cf_lessons (
            doc INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, domain TEXT, key TEXT,
            outcome TEXT, gist TEXT, wording TEXT, claim TEXT, negated INTEGER, topic TEXT,
            has_peer INTEGER)"""
    )
    sql("CREATE INDEX cf_lessons_by_key ON cf_lessons (key) WHERE key IS NOT NULL")
    sql("CREATE INDEX cf_lessons_by_claim ON cf_lessons (claim, negated)")
    sql("CREATE INDEX cf_lessons_by_topic ON cf_lessons (topic, wording)")
    sql(
        "CREATE VIRTUAL TABLE cf_lessons_fts "
        "USING fts5(subject, content, tokenize = 'porter unicode61')"
    )
    track_changes(sql, "lessons", "patterns", "id", "type, pattern_data")
    sql(f"INSERT INTO cf_changes SELECT 'lessons', id FROM patterns p WHERE {IS_LESSON}")


def _format_2(sql: Sql) -> None:
    """Rules and evidence."""
    for column in ("kind", "evidence", "tier", "review", "saying", "fingerprint"):
        sql(f"ALTER TABLE cf_lessons ADD COLUMN {column} TEXT")
    sql("CREATE INDEX cf_lessons_by_tier ON cf_lessons (tier, domain)")
    sql("CREATE INDEX cf_rules_by_saying ON cf_lessons (saying) WHERE saying IS NOT NULL")
    sql(
        f"""CREATE TABLE cf_events (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, author TEXT,
            action TEXT NOT NULL, record TEXT NOT NULL, data TEXT NOT NULL, {_CREATED})"""
    )
    sql(
        "CREATE INDEX cf_deletions ON cf_events (json_extract(data, '$.key')) "
        "WHERE action = 'delete'"
    )
    sql("INSERT INTO cf_changes SELECT 'lessons', id FROM cf_lessons ORDER BY doc")
    _upgrade().plan(sql)


def _format_3(sql: Sql) -> None:
    """The ledger, which follows every change, takes the place of `cf_events`."""
    ledger.create(sql)
    deletions = "SELECT record, json_extract(data, '$.key') FROM cf_events WHERE action = 'delete'"
    for lesson_id, task_key in sql(deletions).fetchall():
        if not sql.value("SELECT 1 FROM patterns WHERE id = ?", lesson_id):
            key, version = ledger.key_of("lesson", lesson_id), Version().forgotten()
            ledger.put(sql, ledger.Entry(key, "lesson", version=version, task_key=task_key))
    sql("DROP TABLE cf_events")
    sql("CREATE INDEX cf_runs_by_time ON task_trajectories (created_at)")
    columns = "type, pattern_data, confidence, usage_count, last_used"
    track_changes(sql, "lessons", "patterns", "id", columns)
    track_changes(sql, "runs", "task_trajectories", "task_id", "query, trajectory_json")
    sql(
        """INSERT INTO cf_changes SELECT 'lessons', id FROM cf_lessons
        WHERE id NOT IN (SELECT id FROM cf_changes WHERE source = 'lessons' AND id IS NOT NULL)
        ORDER BY doc"""
    )
    sql("INSERT INTO cf_changes SELECT 'runs', task_id FROM task_trajectories ORDER BY rowid")


def _follow(sql: Sql, lesson_id: object) -> None:
    statement = f"SELECT {COLUMNS} FROM patterns p WHERE id = ? AND {IS_RECORD}"
    row = sql(statement, lesson_id).fetchone()
    lesson = Lesson.from_row(row) if row else None
    _reindex(sql, lesson_id, lesson)
    if lesson:
        tally.record(sql, lesson)
    else:
        ledger.record(sql, "lesson", str(lesson_id), None)


def _upgrade() -> ModuleType:
    from claude_flow.memory.lessons import upgrade  # It builds on this module.

    return upgrade


def _reindex(sql: Sql, lesson_id: object, lesson: Lesson | None) -> None:
    columns = _columns(lesson) if lesson else {}
    statement = "SELECT doc, gist, fingerprint FROM cf_lessons WHERE id = ?"
    for doc, gist, fingerprint in sql(statement, lesson_id).fetchall():
        if fingerprint and fingerprint == columns.get("fingerprint"):
            return  # Only its counts have changed.
        sql("DELETE FROM cf_lessons WHERE doc = ?", doc)
        sql("DELETE FROM cf_lessons_fts WHERE rowid = ?", doc)
        if gist != columns.get("gist"):
            sql(
                "DELETE FROM pattern_embeddings WHERE id = ? AND model = ?", lesson_id, VECTOR_LABEL
            )
    if lesson is None:
        return
    columns |= likeness(lesson)._asdict()
    # `has_peer` marks the few lessons that consolidation needs to look at.
    columns["has_peer"] = sql.value(
        """SELECT EXISTS (SELECT 1 FROM cf_lessons WHERE topic = ?)
            OR EXISTS (SELECT 1 FROM cf_lessons WHERE claim = ? AND negated = 1 - ?)""",
        *(columns[name] for name in ("topic", "claim", "negated")),
    )
    places = ", ".join("?" * len(columns))
    inserted = sql(
        f"INSERT INTO cf_lessons ({', '.join(columns)}) VALUES ({places})", *columns.values()
    )
    sql(
        "INSERT INTO cf_lessons_fts (rowid, subject, content) VALUES (?, ?, ?)",
        inserted.lastrowid,
        _searchable(lesson.subject),
        _searchable(lesson.text("content")),
    )


def _columns(lesson: Lesson) -> dict[str, object]:
    domain, content = lesson.text("domain") or None, lesson.text("content")
    columns: dict[str, object] = {
        "id": lesson.id,
        "domain": domain,
        "key": lesson.text("key") or None,
        "outcome": lesson.outcome,
        "gist": digest(lesson.gist),
        "kind": lesson.kind,
        "evidence": lesson.evidence,
        "tier": lesson.tier,
        "review": lesson.review,
        "saying": saying(content, domain, lesson.text("agent")) if lesson.kind == "rule" else None,
    }
    indexed = *columns.values(), lesson.subject, lesson.text("title"), content
    return columns | {"fingerprint": digest(repr(indexed))}


def _searchable(words: str) -> str:
    return " ".join(text.keywords(text.clip(words, _INDEXED_CHARACTERS)))


LESSONS = Schema(
    "lessons",
    [_format_1, _format_2, _format_3],
    {
        "lessons": _follow,
        "runs": trajectory_store.follow,
        "format_1": lambda sql, step: _upgrade().take(sql, step),
    },
)
