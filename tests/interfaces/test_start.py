"""What a run from the CLI loads and starts. How long that takes is for the benchmarks."""

import json
import subprocess
import sys

import pytest

from claude_flow.testing import Response
from tests.support import is_gone

WATCHED_CLI = """
import json, sys
from claude_flow.cli import main
from claude_flow.process.runners import ShRunner
import psutil

def start(self, command, stdio, start=ShRunner.start):
    started.append({"args": command.args, "modules": list(sys.modules)})
    return start(self, command, stdio)

started, ShRunner.start = [], start
try:
    main()
finally:
    children = [each.pid for each in psutil.Process().children()]
    print(json.dumps({"started": started, "modules": list(sys.modules), "children": children}))"""


def watch(*flags, code=0):
    command = [sys.executable, "-c", WATCHED_CLI, "agent", "run", "coder", "Hi", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_the_executor_loads_filelock_before_a_run_could_race_a_fork_for_it():
    code = "import sys; from claude_flow import AgentExecutor; print('filelock' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


def test_one_node_starts_before_the_executor_loads_and_serves_every_attempt(model):
    model.script(Response("Not JSON"), Response("{}"))
    [node] = watch("--format", "json", "--attempts", "2")["started"]
    assert "claude_flow.executor" not in node["modules"]
    assert len(model.requests) == 2


@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--temperature", "9"], 2)])
def test_node_ends_with_the_command(model, flags, code):
    [node] = watch(*flags, code=code)["children"]
    assert is_gone(node)


def test_a_verbose_run_starts_no_spare_worker(model):
    [node] = watch("--verbose")["started"]
    assert "--verbose" in node["args"]
