-- Lessons and notes at format 3.
CREATE TABLE cf_meta
            (key TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
CREATE TABLE cf_changes (source TEXT NOT NULL, id);
CREATE INDEX cf_changes_by_source ON cf_changes (source);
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
CREATE TABLE cf_ledger (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,
            id TEXT, version TEXT NOT NULL, seen TEXT, scope TEXT, task_key TEXT, heir TEXT,
            data TEXT, origin INTEGER, author TEXT);
CREATE INDEX cf_heirs ON cf_ledger (heir) WHERE heir IS NOT NULL;
CREATE INDEX cf_deleted_tasks ON cf_ledger (task_key) WHERE id IS NULL AND task_key IS NOT NULL;
CREATE INDEX cf_erasures ON cf_ledger (seq) WHERE kind = 'erasure';
CREATE TABLE cf_servers (
            id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, format INTEGER,
            pulled INTEGER DEFAULT 0, pushed INTEGER DEFAULT 0, pushed_unscrubbed INTEGER DEFAULT 0,
            anchor INTEGER DEFAULT 0, nonce TEXT DEFAULT '');
CREATE INDEX cf_runs_by_time ON task_trajectories (created_at);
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
CREATE VIRTUAL TABLE memory_fts USING fts5(content, key, parts, type UNINDEXED,
        agent_id UNINDEXED, memory_id UNINDEXED, created_at UNINDEXED,
        tokenize = 'porter unicode61');
INSERT INTO cf_meta (key, value) VALUES ('lessons_format', 3);
INSERT INTO cf_meta (key, value) VALUES ('notes_format', 3);
INSERT INTO patterns (id, type, pattern_data, confidence, usage_count, created_at, last_used) VALUES ('6638430ddff95c2e486c', 'claude_flow_rule', '{"kind": "rule", "title": "Use tabs", "content": "Use tabs", "domain": null, "agent": null, "always": true, "origin": "manual", "evidence": "person", "verified": true, "runs": 1, "verbatim": false}', 0.9, 0, '2026-12-26 07:14:26', NULL);
INSERT INTO patterns (id, type, pattern_data, confidence, usage_count, created_at, last_used) VALUES ('6638430defd4e64509ca', 'reasoning_memory', '{"title": "Rotate the logs", "description": "Advice for: Rotate the logs", "content": "Use logrotate", "task": "Rotate the logs", "domain": null, "origin": "manual", "verbatim": false, "evidence": "person", "verified": true, "updated_at": "2026-12-26 07:14:27", "misled_when_approved": 0, "corrections": {}, "answer": "959af8eb68cbd1a6", "helped": 1}', 0.75, 1, '2026-12-26 07:14:27', '2026-12-26 07:14:27');
INSERT INTO patterns (id, type, pattern_data, confidence, usage_count, created_at, last_used) VALUES ('6638430e019388c4e7ea', 'reasoning_memory', '{"title": "Label a ticket", "description": "Worked for: Label a ticket", "content": "billing", "task": "Label a ticket", "domain": null, "source": {"task_id": "56bc18b9e5c74760ad218cecc90b047d", "agent_id": "coder", "outcome": "Success"}, "origin": "run", "key": "60572fbd67762f59", "verified": true, "evidence": "check", "answer": "24d41c2a46191011", "corrections": {}, "runs": 1, "verbatim": false}', 0.7, 0, '2026-12-26 07:14:27', NULL);
INSERT INTO task_trajectories (task_id, agent_id, query, trajectory_json, started_at, ended_at, judge_label, judge_conf, judge_reasons, matts_run_id, created_at) VALUES ('56bc18b9e5c74760ad218cecc90b047d', 'coder', 'Label a ticket', '{"taskId":"56bc18b9e5c74760ad218cecc90b047d","agent":"coder","task":"Label a ticket","answer":"billing","success":true,"verified":true,"firstAttemptRight":true,"used":["6638430defd4e64509ca"],"credit":true,"moves":{"6638430defd4e64509ca":0.05}}', '2026-12-26 07:14:27', '2026-12-26 07:14:27', 'Success', 0.7, NULL, NULL, '2026-12-26 07:14:27');
INSERT INTO cf_lessons (doc, id, domain, key, outcome, gist, wording, claim, negated, topic, has_peer, kind, evidence, tier, review, saying, fingerprint) VALUES (1, '6638430ddff95c2e486c', NULL, NULL, NULL, 'f750bdcac74a6beb', '543749d34a8ceb53', '226b37f5583bc11d', 0, '543749d34a8ceb53', 0, 'rule', 'person', 'always', NULL, 'c0353b565dec3ea7', '6ef84f2cac4f7cee');
INSERT INTO cf_lessons (doc, id, domain, key, outcome, gist, wording, claim, negated, topic, has_peer, kind, evidence, tier, review, saying, fingerprint) VALUES (3, '6638430defd4e64509ca', NULL, NULL, NULL, 'db542ac0372631f5', 'aa6449cbc590015e', '9adc93c1dbafe41d', 0, 'aa6449cbc590015e', 0, 'lesson', 'person', 'advice', NULL, NULL, '7d1a46401f70e372');
INSERT INTO cf_lessons (doc, id, domain, key, outcome, gist, wording, claim, negated, topic, has_peer, kind, evidence, tier, review, saying, fingerprint) VALUES (5, '6638430e019388c4e7ea', NULL, '60572fbd67762f59', 'success', '29fcf40bf0d291e3', '7507ea75cad51751', '384608ea17c008f8', 0, '7507ea75cad51751', 0, 'lesson', 'check', 'check', NULL, NULL, '6a6859a39170e596');
INSERT INTO cf_lessons_fts (rowid, subject, content) VALUES (1, 'use tabs', 'use tabs');
INSERT INTO cf_lessons_fts (rowid, subject, content) VALUES (3, 'rotate logs', 'use logrotate');
INSERT INTO cf_lessons_fts (rowid, subject, content) VALUES (5, 'label ticket', 'billing');
INSERT INTO cf_ledger (seq, key, kind, id, version, seen, scope, task_key, heir, data, origin, author) VALUES (1, '776c35f7d1bed434', 'lesson', '6638430ddff95c2e486c', '0.2.1798269266000.0.732a1cba2e3f1433', 'cd54d21a57d93eeb732a1cba2e3f1433', 'rule:', NULL, NULL, '{"base":{"runs":1},"standing":[0,2,1798269266000,0,0.9,""]}', NULL, NULL);
INSERT INTO cf_ledger (seq, key, kind, id, version, seen, scope, task_key, heir, data, origin, author) VALUES (3, '6bd9bdc040434ddcbf0f', 'count', 'bf853b37c384dd3b', '0.0.0.0.', NULL, NULL, NULL, NULL, '{"counts":{},"standing":[0,2,1798269267049,1798269267049,0.7,""]}', NULL, NULL);
INSERT INTO cf_ledger (seq, key, kind, id, version, seen, scope, task_key, heir, data, origin, author) VALUES (4, 'bf853b37c384dd3b', 'lesson', '6638430defd4e64509ca', '0.2.1798269267049.1798269267049.f11051085f69d915', 'e876b43c46fbd483f11051085f69d915', 'lesson:', NULL, NULL, '{"base":{},"standing":[0,2,1798269267049,1798269267098,0.75,"2026-12-26 07:14:27"],"added":{"helped":1,"used":1}}', NULL, NULL);
INSERT INTO cf_ledger (seq, key, kind, id, version, seen, scope, task_key, heir, data, origin, author) VALUES (6, 'd19f34848908b7e4', 'lesson', NULL, '0.8.0.0.', NULL, 'lesson:', NULL, NULL, '{"base":{},"standing":[0,2,1798269267000,0,0.7,""]}', NULL, NULL);
INSERT INTO cf_ledger (seq, key, kind, id, version, seen, scope, task_key, heir, data, origin, author) VALUES (7, 'f3c4c7d3a96848bf8089', 'count', 'bf853b37c384dd3b', '0.0.0.0.', NULL, NULL, NULL, NULL, '{"counts":{"helped":1,"used":1},"standing":[0,2,1798269267049,1798269267098,0.75,"2026-12-26 07:14:27"]}', NULL, NULL);
INSERT INTO cf_ledger (seq, key, kind, id, version, seen, scope, task_key, heir, data, origin, author) VALUES (8, '823a814623cc1528', 'lesson', '6638430e019388c4e7ea', '0.1.1798269267000.0.65b4bc7040b1badb', '1c2f23ed3477642a65b4bc7040b1badb', 'lesson:', '60572fbd67762f59', NULL, '{"base":{"runs":1},"standing":[0,1,1798269267000,0,0.7,""]}', NULL, NULL);
INSERT INTO cf_ledger (seq, key, kind, id, version, seen, scope, task_key, heir, data, origin, author) VALUES (9, 'fd8f48d2f87bf0f7', 'run', '56bc18b9e5c74760ad218cecc90b047d', '0.1.1798269267000.0.b880cefb063b4ea9', 'b880cefb063b4ea9', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO cf_ledger (seq, key, kind, id, version, seen, scope, task_key, heir, data, origin, author) VALUES (10, 'edc5ef20e5a9d6a1', 'note', '6b2f695339d7494d395337f3960a', '0.0.1798269267139.0.00e162fd52d52f00', '00e162fd52d52f00', 'note:', NULL, NULL, NULL, NULL, NULL);
INSERT INTO memory (memory_id, agent_id, type, key, content, metadata, created_at, domain, uid, verbatim, written_at) VALUES (1, 'a', 'observation', NULL, 'A note', '{"size": 1}', '2026-12-26T07:14:27.139', NULL, '6b2f695339d7494d395337f3960a', 0, '2026-12-26T07:14:27.139');
INSERT INTO memory_fts (rowid, content, key, parts, type, agent_id, memory_id, created_at) VALUES (1, 'a note', '', '', NULL, NULL, 1, NULL);
CREATE TRIGGER cf_lessons_insert AFTER INSERT ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', new.id); END;
CREATE TRIGGER cf_lessons_delete AFTER DELETE ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', old.id); END;
CREATE TRIGGER cf_lessons_update AFTER UPDATE OF id, type, pattern_data, confidence, usage_count, last_used ON patterns BEGIN INSERT INTO cf_changes VALUES ('lessons', old.id), ('lessons', new.id); END;
CREATE TRIGGER cf_runs_insert AFTER INSERT ON task_trajectories BEGIN INSERT INTO cf_changes VALUES ('runs', new.task_id); END;
CREATE TRIGGER cf_runs_delete AFTER DELETE ON task_trajectories BEGIN INSERT INTO cf_changes VALUES ('runs', old.task_id); END;
CREATE TRIGGER cf_runs_update AFTER UPDATE OF task_id, query, trajectory_json ON task_trajectories BEGIN INSERT INTO cf_changes VALUES ('runs', old.task_id), ('runs', new.task_id); END;
CREATE TRIGGER cf_notes_insert AFTER INSERT ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', new.memory_id); END;
CREATE TRIGGER cf_notes_delete AFTER DELETE ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', old.memory_id); END;
CREATE TRIGGER cf_notes_update AFTER UPDATE OF memory_id, content, key ON memory BEGIN INSERT INTO cf_changes VALUES ('notes', old.memory_id), ('notes', new.memory_id); END;
CREATE TRIGGER cf_note_versions_insert AFTER INSERT ON memory BEGIN INSERT INTO cf_changes VALUES ('note_versions', new.uid); END;
CREATE TRIGGER cf_note_versions_delete AFTER DELETE ON memory BEGIN INSERT INTO cf_changes VALUES ('note_versions', old.uid); END;
CREATE TRIGGER cf_note_versions_update AFTER UPDATE OF uid, agent_id, type, key, content, metadata, domain ON memory BEGIN INSERT INTO cf_changes VALUES ('note_versions', old.uid), ('note_versions', new.uid); END;
