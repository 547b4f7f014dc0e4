-- A database in lessons format 1 and notes format 1. Every later release must open it.
CREATE TABLE cf_meta (key TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
INSERT INTO cf_meta (key, value) VALUES ('lessons_format', 1);
INSERT INTO cf_meta (key, value) VALUES ('notes_format', 1);
INSERT INTO cf_meta (key, value) VALUES ('tasks_since_consolidation', 1);
CREATE TABLE cf_changes (source TEXT NOT NULL, id);
CREATE TABLE patterns (id TEXT PRIMARY KEY, type TEXT NOT NULL, pattern_data TEXT NOT NULL, confidence REAL NOT NULL DEFAULT 0.5, usage_count INTEGER NOT NULL DEFAULT 0, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, last_used TEXT);
INSERT INTO patterns (id, type, pattern_data, confidence, usage_count, created_at, last_used) VALUES ('fff4f1ce1cc1491eb21a', 'reasoning_memory', '{"title": "Create a table of customers", "description": "Worked for: Create a table of customers", "content": "Correction: Table names start with shop_.\nAccepted answer: CREATE TABLE shop_customers", "task": "Create a table of customers", "domain": "sql", "source": {"task_id": "first", "agent_id": "coder", "outcome": "Success"}, "origin": "run", "key": "838b5bfdd1dd6ac2", "verified": true, "corrections": {"Table names start with shop_.": "first"}, "runs": 1, "verbatim": false}', 0.7, 0, '2026-12-25 11:05:20', NULL);
CREATE TABLE pattern_embeddings (id TEXT PRIMARY KEY REFERENCES patterns (id) ON DELETE CASCADE, model TEXT NOT NULL, dims INTEGER NOT NULL, vector BLOB NOT NULL, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE pattern_links (src_id TEXT NOT NULL REFERENCES patterns (id) ON DELETE CASCADE, dst_id TEXT NOT NULL REFERENCES patterns (id) ON DELETE CASCADE, relation TEXT NOT NULL, weight REAL NOT NULL DEFAULT 1.0, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (src_id, dst_id, relation));
CREATE TABLE task_trajectories (task_id TEXT PRIMARY KEY, agent_id TEXT NOT NULL, query TEXT NOT NULL, trajectory_json TEXT NOT NULL, started_at TEXT, ended_at TEXT, judge_label TEXT, judge_conf REAL, judge_reasons TEXT, matts_run_id TEXT, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
INSERT INTO task_trajectories (task_id, agent_id, query, trajectory_json, started_at, ended_at, judge_label, judge_conf, judge_reasons, matts_run_id, created_at) VALUES ('first', 'coder', 'Create a table of customers', '{"taskId":"first","agent":"coder","task":"Create a table of customers","answer":"CREATE TABLE shop_customers","success":true,"verified":true,"corrections":["Table names start with shop_."],"domain":"sql","credit":false,"provider":"anthropic","model":"claude-sonnet-4-5-20250929","tokens":240,"cost":0.0012,"duration":626}', '2026-12-25 11:05:20', '2026-12-25 11:05:20', 'Success', 0.7, NULL, NULL, '2026-12-25 11:05:20');
CREATE TABLE consolidation_runs (run_id TEXT PRIMARY KEY, items_processed INTEGER NOT NULL, duplicates_found INTEGER NOT NULL, contradictions_found INTEGER NOT NULL, items_pruned INTEGER NOT NULL, duration_ms INTEGER NOT NULL, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE matts_runs (run_id TEXT PRIMARY KEY, task_id TEXT NOT NULL, mode TEXT NOT NULL, k INTEGER NOT NULL, status TEXT NOT NULL, summary TEXT, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE metrics_log (id INTEGER PRIMARY KEY AUTOINCREMENT, metric_name TEXT NOT NULL, value REAL NOT NULL, timestamp TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE cf_lessons ( doc INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, domain TEXT, key TEXT, outcome TEXT, gist TEXT, wording TEXT, claim TEXT, negated INTEGER, topic TEXT, has_peer INTEGER);
INSERT INTO cf_lessons (doc, id, domain, key, outcome, gist, wording, claim, negated, topic, has_peer) VALUES (1, 'fff4f1ce1cc1491eb21a', 'sql', '838b5bfdd1dd6ac2', 'success', '9dfdf63e088fd4de', '13aa0f5a6e2ca8b0', 'fc29f56314de3f34', 0, '13aa0f5a6e2ca8b0', 0);
CREATE VIRTUAL TABLE cf_lessons_fts USING fts5(subject, content, tokenize = 'porter unicode61');
INSERT INTO cf_lessons_fts (rowid, subject, content) VALUES (1, 'create table customers', 'correction table names start shop accepted answer create table shop customers');
CREATE TABLE memory ( memory_id INTEGER PRIMARY KEY AUTOINCREMENT, agent_id TEXT NOT NULL, type TEXT NOT NULL DEFAULT 'observation', key TEXT, content TEXT NOT NULL, metadata TEXT NOT NULL DEFAULT '{}', created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%f', 'now')), domain TEXT, uid TEXT NOT NULL UNIQUE DEFAULT (printf('%08x', strftime('%s', 'now')) || lower(hex(randomblob(10)))), verbatim INTEGER NOT NULL DEFAULT 0);
INSERT INTO memory (memory_id, agent_id, type, key, content, metadata, created_at, domain, uid, verbatim) VALUES (1, 'coder', 'error', 'claude-flow:fff4f1ce1cc1491eb21a', 'Rejected for: Create a table of customers
Answer: CREATE TABLE customers
Why: Table names start with shop_.', '{"task_id": "first", "feedback": "Table names start with shop_."}', '2026-12-25T11:05:20.927', 'sql', '6b2e4df0eec2b7530873d0ddc5be', 0);
INSERT INTO memory (memory_id, agent_id, type, key, content, metadata, created_at, domain, uid, verbatim) VALUES (2, 'coder', 'result', 'claude-flow:fff4f1ce1cc1491eb21a', 'Verified for: Create a table of customers
Answer: CREATE TABLE shop_customers', '{"task_id": "first"}', '2026-12-25T11:05:20.927', 'sql', '6b2e4df09516dc84c560be4cb1ab', 0);
INSERT INTO memory (memory_id, agent_id, type, key, content, metadata, created_at, domain, uid, verbatim) VALUES (3, 'proposer', 'result', 'best', 'Ensemble voting won', '{"accuracy": 0.8}', '2026-12-25T11:05:20.946', NULL, '6b2e4df0f58c42b5c9954e59f01e', 0);
CREATE VIRTUAL TABLE memory_fts USING fts5(content, key, parts, tokenize = 'porter unicode61');
INSERT INTO memory_fts (rowid, content, key, parts) VALUES (1, 'rejected for create a table of customers answer create table customers why table names start with shop', 'claude flow fff4f1ce1cc1491eb21a', 'fff ce cc eb');
INSERT INTO memory_fts (rowid, content, key, parts) VALUES (2, 'verified for create a table of customers answer create table shop customers', 'claude flow fff4f1ce1cc1491eb21a', 'fff ce cc eb');
INSERT INTO memory_fts (rowid, content, key, parts) VALUES (3, 'ensemble voting won', 'best', '');
CREATE INDEX idx_patterns_confidence ON patterns (confidence DESC);
CREATE INDEX cf_links_by_target ON pattern_links (dst_id);
CREATE INDEX cf_lessons_by_key ON cf_lessons (key) WHERE key IS NOT NULL;
CREATE INDEX cf_lessons_by_claim ON cf_lessons (claim, negated);
CREATE INDEX cf_lessons_by_topic ON cf_lessons (topic, wording);
CREATE TRIGGER cf_lessons_insert AFTER INSERT ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', new.id); END;
CREATE TRIGGER cf_lessons_delete AFTER DELETE ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', old.id); END;
CREATE TRIGGER cf_lessons_update AFTER UPDATE OF id, type, pattern_data ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', old.id), ('lessons', new.id); END;
CREATE INDEX cf_notes_by_time ON memory (created_at);
CREATE INDEX cf_notes_by_key ON memory (key, created_at) WHERE key IS NOT NULL;
CREATE TRIGGER cf_notes_insert AFTER INSERT ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', new.memory_id); END;
CREATE TRIGGER cf_notes_delete AFTER DELETE ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', old.memory_id); END;
CREATE TRIGGER cf_notes_update AFTER UPDATE OF memory_id, content, key ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', old.memory_id), ('notes', new.memory_id); END;
