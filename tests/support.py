import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
PROVIDERS = ["anthropic", "openai", "openrouter", "ollama", "gemini"]


def query(path, statement, *values):
    """Reads or writes the database as another program would."""
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def python(code, *args):
    return subprocess.Popen([sys.executable, "-c", code, *args], stdout=subprocess.PIPE, text=True)


def fill(bank, count, copies=1):
    """Rows written behind our back, which the next open has to index."""
    query(
        bank.path,
        """WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?)
        INSERT INTO patterns (id, type, pattern_data, usage_count) SELECT 'row' || i,
        'reasoning_memory', json_object('task', 'Seed ' || (i / ?), 'content', 'Advice'), 1
        FROM n""",
        count,
        copies,
    )


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def children():
    return psutil.Process().children(recursive=True)


def stored_bytes(path):
    return b"".join(file.read_bytes() for file in Path(path).parent.glob(f"{Path(path).name}*"))


def local_agent(folder, name, prompt="Answer briefly."):
    path = folder / ".claude" / "agents" / f"{name}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\nname: {name}\ndescription: A local agent\n---\n{prompt}\n")
    return path


class Recorder:
    """A hooks manager."""

    def __init__(self):
        self.events = []

    def trigger(self, event, payload):
        self.events.append((event, payload))


def workers():
    return [each for each in children() if not is_gone(each.pid) and "worker" in each.cmdline()]


def connections():
    """The open connections from any of our children to a provider."""
    sockets = [each for child in children() for each in child.net_connections("tcp")]
    return [each for each in sockets if each.status == psutil.CONN_ESTABLISHED]
