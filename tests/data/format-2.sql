-- Lessons and notes at format 2.
CREATE TABLE cf_meta
            (key TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
CREATE TABLE cf_changes (source TEXT NOT NULL, id);
CREATE TABLE patterns (id TEXT PRIMARY KEY, type TEXT NOT NULL, pattern_data TEXT NOT NULL,
        confidence REAL NOT NULL DEFAULT 0.5, usage_count INTEGER NOT NULL DEFAULT 0, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
        last_used TEXT);
CREATE TABLE pattern_embeddings (id TEXT PRIMARY KEY REFERENCES patterns (id) ON DELETE CASCADE, model TEXT NOT NULL,
        dims INTEGER NOT NULL, vector BLOB NOT NULL, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE pattern_links (src_id TEXT NOT NULL REFERENCES patterns (id) ON DELETE CASCADE, dst_id TEXT NOT NULL REFERENCES patterns (id) ON DELETE CASCADE,
        relation TEXT NOT NULL, weight REAL NOT NULL DEFAULT 1.0, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
        PRIMARY KEY (src_id, dst_id, relation));
CREATE TABLE task_trajectories (task_id TEXT PRIMARY KEY, agent_id TEXT NOT NULL, query TEXT NOT NULL,
        trajectory_json TEXT NOT NULL, started_at TEXT, ended_at TEXT, judge_label TEXT,
        judge_conf REAL, judge_reasons TEXT, matts_run_id TEXT, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE consolidation_runs (run_id TEXT PRIMARY KEY, items_processed INTEGER NOT NULL,
        duplicates_found INTEGER NOT NULL, contradictions_found INTEGER NOT NULL,
        items_pruned INTEGER NOT NULL, duration_ms INTEGER NOT NULL, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE matts_runs (run_id TEXT PRIMARY KEY, task_id TEXT NOT NULL, mode TEXT NOT NULL,
        k INTEGER NOT NULL, status TEXT NOT NULL, summary TEXT, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE metrics_log (id INTEGER PRIMARY KEY AUTOINCREMENT, metric_name TEXT NOT NULL,
        value REAL NOT NULL, timestamp TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE INDEX idx_patterns_confidence ON patterns (confidence DESC);
CREATE INDEX cf_links_by_target ON pattern_links (dst_id);
CREATE TABLE cf_lessons (
            doc INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, domain TEXT, key TEXT,
            outcome TEXT, gist TEXT, wording TEXT, claim TEXT, negated INTEGER, topic TEXT,
            has_peer INTEGER, kind TEXT, evidence TEXT, tier TEXT, review TEXT, saying TEXT, fingerprint TEXT);
CREATE INDEX cf_lessons_by_key ON cf_lessons (key) WHERE key IS NOT NULL;
CREATE INDEX cf_lessons_by_claim ON cf_lessons (claim, negated);
CREATE INDEX cf_lessons_by_topic ON cf_lessons (topic, wording);
CREATE VIRTUAL TABLE cf_lessons_fts USING fts5(subject, content, tokenize = 'porter unicode61');
CREATE INDEX cf_lessons_by_tier ON cf_lessons (tier, domain);
CREATE INDEX cf_rules_by_saying ON cf_lessons (saying) WHERE saying IS NOT NULL;
CREATE TABLE cf_events (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, author TEXT,
            action TEXT NOT NULL, record TEXT NOT NULL, data TEXT NOT NULL, created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE INDEX cf_deletions ON cf_events (json_extract(data, '$.key')) WHERE action = 'delete';
CREATE TABLE memory (
            memory_id INTEGER PRIMARY KEY AUTOINCREMENT,
            agent_id TEXT NOT NULL,
            type TEXT NOT NULL DEFAULT 'observation',
            key TEXT,
            content TEXT NOT NULL,
            metadata TEXT NOT NULL DEFAULT '{}',
            created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%f', 'now')),
            domain TEXT,
            uid TEXT NOT NULL UNIQUE DEFAULT (printf('%08x', strftime('%s', 'now')) || lower(hex(randomblob(10)))),
            verbatim INTEGER NOT NULL DEFAULT 0, written_at TEXT);
CREATE INDEX cf_notes_by_time ON memory (created_at);
CREATE INDEX cf_notes_by_key ON memory (key, created_at) WHERE key IS NOT NULL;
CREATE VIRTUAL TABLE memory_fts USING fts5(content, key, parts, tokenize = 'porter unicode61');
INSERT INTO cf_meta (key, value) VALUES ('lessons_format', 2);
INSERT INTO cf_meta (key, value) VALUES ('notes_format', 2);
INSERT INTO cf_meta (key, value) VALUES ('tasks_since_consolidation', 1);
INSERT INTO patterns (id, type, pattern_data, confidence, usage_count, created_at, last_used) VALUES ('c1841a979bb8430898b2', 'claude_flow_rule', '{"kind": "rule", "title": "Be brief.", "content": "Be brief.", "domain": null, "agent": null, "always": true, "origin": "manual", "evidence": "person", "verified": true, "runs": 1, "verbatim": false}', 0.9, 1, '2026-12-25 20:03:06', '2026-12-25 20:03:06');
INSERT INTO patterns (id, type, pattern_data, confidence, usage_count, created_at, last_used) VALUES ('3ba7bc61fa954f478c23', 'reasoning_memory', '{"title": "Label a ticket", "description": "Worked for: Label a ticket", "content": "billing", "task": "Label a ticket", "domain": "sql", "source": {"task_id": "Label a ticket", "agent_id": "coder", "outcome": "Success"}, "origin": "run", "key": "50ef28182ae6c132", "verified": true, "evidence": "person", "answer": "24d41c2a46191011", "corrections": {}, "runs": 1, "verbatim": false, "updated_at": "2026-12-25 20:03:06", "rejected": ["f75f3a553799629e"]}', 0.7, 0, '2026-12-25 20:03:06', NULL);
INSERT INTO task_trajectories (task_id, agent_id, query, trajectory_json, started_at, ended_at, judge_label, judge_conf, judge_reasons, matts_run_id, created_at) VALUES ('Label a ticket', 'coder', 'Label a ticket', '{"taskId":"Label a ticket","agent":"coder","task":"Label a ticket","answer":"SELECT 1","success":false,"verified":true,"byPerson":true,"rightAnswer":"billing","firstAttemptRight":false,"domain":"sql","used":["c1841a979bb8430898b2"],"credit":false,"provider":"anthropic","model":"claude-sonnet-5-5","tokens":120,"cost":0.0004,"duration":334}', '2026-12-25 20:03:06', '2026-12-25 20:03:06', 'Failure', 0.5, NULL, NULL, '2026-12-25 20:03:06');
INSERT INTO cf_lessons (doc, id, domain, key, outcome, gist, wording, claim, negated, topic, has_peer, kind, evidence, tier, review, saying, fingerprint) VALUES (1, 'c1841a979bb8430898b2', NULL, NULL, NULL, '5137095d28d79298', '39e2605e3d84cccc', 'afc9b6b191a180cc', 0, '39e2605e3d84cccc', 0, 'rule', 'person', 'always', NULL, '2ee83cea3a1064b2', '161ea39e0b1a8180');
INSERT INTO cf_lessons (doc, id, domain, key, outcome, gist, wording, claim, negated, topic, has_peer, kind, evidence, tier, review, saying, fingerprint) VALUES (3, '3ba7bc61fa954f478c23', 'sql', '50ef28182ae6c132', 'success', '29fcf40bf0d291e3', 'dd27aafb2de99ac5', '47db4b2c9c1a9bb2', 0, 'dd27aafb2de99ac5', 0, 'lesson', 'person', 'person', NULL, NULL, 'f878ee11ca2348ce');
INSERT INTO cf_lessons_fts (rowid, subject, content) VALUES (1, 'brief', 'brief');
INSERT INTO cf_lessons_fts (rowid, subject, content) VALUES (3, 'label ticket', 'billing');
INSERT INTO memory (memory_id, agent_id, type, key, content, metadata, created_at, domain, uid, verbatim, written_at) VALUES (1, 'a', 'observation', 'k', 'A note', '{}', '2026-12-25T20:03:06.706', NULL, '6b2ecbfab8b67de2e2f7eb49c2ae', 0, '2026-12-25T20:03:06.706');
INSERT INTO memory_fts (rowid, content, key, parts) VALUES (1, 'a note', 'k', '');
CREATE TRIGGER cf_lessons_insert AFTER INSERT ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', new.id); END;
CREATE TRIGGER cf_lessons_delete AFTER DELETE ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', old.id); END;
CREATE TRIGGER cf_lessons_update AFTER UPDATE OF id, type, pattern_data ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', old.id), ('lessons', new.id); END;
CREATE TRIGGER cf_notes_insert AFTER INSERT ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', new.memory_id); END;
CREATE TRIGGER cf_notes_delete AFTER DELETE ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', old.memory_id); END;
CREATE TRIGGER cf_notes_update AFTER UPDATE OF memory_id, content, key ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', old.memory_id), ('notes', new.memory_id); END;
