"""However a run ends, its edits are kept or put back, and nobody else's are lost."""

import errno
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from claude_flow import AgentExecutor, undo
from claude_flow.testing import Response
from tests.support import eventually
from tests.workspace.projects import (
    CODE,
    FIX,
    PYTEST,
    TEST,
    commit,
    edit,
    git,
    save,
    snapshot,
    write,
)

HANG = Response(ending="hang")
EDIT = Response.calling(FIX[0], **FIX[1])


def start(repo, *flags):
    command = [sys.executable, "-m", "claude_flow", "agent", "run", "fixer", "Fix it", *flags]
    return subprocess.Popen([*command, "--workspace", repo], stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("ending", ["check", "outage", "timeout", "interrupt", "error"])
def test_a_run_that_does_not_succeed_puts_everything_back(fake_agent, run, repo, ending):
    def check(result):
        assert (repo / "deep/er/new.txt").exists()
        if ending == "interrupt":
            raise KeyboardInterrupt
        return False

    before = snapshot(repo)
    fake_agent.call_tool("write_file", path="calc.py", content="broken\n")
    fake_agent.call_tool("write_file", path="deep/er/new.txt", content="new")
    {
        "outage": fake_agent.fail,
        "timeout": fake_agent.time_out,
        "error": lambda: fake_agent.answer(lambda call: 1 / 0),
    }.get(ending, lambda: fake_agent.answer("Done."))()
    if ending in ("interrupt", "error"):
        with pytest.raises((KeyboardInterrupt, ZeroDivisionError)):
            run(workspace=repo, verify=check)
    else:
        assert "+broken" in run(workspace=repo, verify=check).changes
    assert snapshot(repo) == before


def test_work_that_the_cap_ended_is_saved_as_a_patch(work, repo):
    result = work(Response(tool_calls=[FIX], tokens=(100, 4000)), max_cost=0.04)
    assert (result.error_kind, (repo / "calc.py").read_text()) == ("cost_limit", CODE)
    assert f"git apply {result.patch}" in result.error
    git(repo, "apply", result.patch)
    assert "a + b" in (repo / "calc.py").read_text()


def test_what_a_check_reformats_or_deletes_is_put_back(work, repo):
    commit(repo, {".gitattributes": "*.txt eol=crlf", "tracked.txt": "a\r\n"})
    save(repo, {"untracked": "b"})
    before = snapshot(repo)
    script = "grep -q + calc.py && echo '# Tidied' >> calc.py && rm tracked.txt untracked; false"
    result = work(FIX, verify=["sh", "-c", script])
    assert ("+# Tidied" in result.changes, snapshot(repo)) == (True, before)


def test_another_file_that_changes_during_a_check_may_be_the_users_and_is_left(work, repo):
    commit(repo, {"notes": "old"})
    result = work(FIX, verify=lambda result: not (repo / "notes").write_text("new"))
    earlier = Path(result.warnings[0].rpartition(" ")[2].rstrip("."))
    assert ((repo / "notes").read_text(), earlier.read_text()) == ("new", "old")


def test_undoing_does_not_follow_a_link_that_the_check_made(work, repo, project):
    commit(repo, {"src/a.py": "old"})
    outside = save(project / "outside", {"a.py": "new"})
    script = f"grep -q new src/a.py && rm -r src && ln -s {outside} src; false"
    result = work(write("src/a.py", "new"), verify=["sh", "-c", script])
    assert ((outside / "a.py").read_text(), result.left_changed) == ("new", ["src/a.py"])


def test_the_message_is_true_when_the_user_saved_after_the_edit(model, cli, repo):
    model.script(EDIT, lambda request: save(repo, {"calc.py": "Mine."}) and Response(status=500))
    said = cli("agent", "run", "fixer", "Fix it", "--workspace", repo, code=1).stderr
    assert ("calc.py could not be put back" in said, "undone" in said) == (True, False)
    assert (repo / "calc.py").read_text() == "Mine."


def test_undo_puts_back_the_last_run_but_not_what_the_user_changed_since(work, cli, repo):
    work(write("first.py"))
    work(FIX, write("new.py"))
    work()
    save(repo, {"new.py": "Mine."})
    done = cli("agent", "undo", "--workspace", repo, code=1)
    assert ("change to calc.py" in done.stdout, "new.py was not put back" in done.stderr) == (
        True,
        True,
    )
    assert cli("agent", "undo", "--workspace", repo).stdout == "Nothing to undo.\n"
    kept = {name: (repo / name).read_text() for name in ("calc.py", "new.py", "first.py")}
    assert kept == {"calc.py": CODE, "new.py": "Mine.", "first.py": "x = 1\n"}


def test_undo_finds_the_run_from_a_subfolder(work, repo):
    commit(repo, {"sub/a": ""})
    work(FIX)
    assert undo(repo / "sub").restored == ["calc.py"]


def test_what_the_user_committed_after_a_kill_is_theirs(model, work, repo, monkeypatch):
    model.script(Response(tool_calls=[FIX, write("half.py")]), HANG)
    with start(repo) as killed:
        eventually(lambda: len(model.requests) == 2)
        killed.kill()
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"@{int(time.time()) + 2} +0000")
    git(repo, "commit", "-qam", "Keep the fix")
    assert "half.py" in work().warnings[0]
    assert git(repo, "status", "--porcelain") == ""


KILLED_AT_A_STEP = """
import os, sys
from pathlib import Path
from claude_flow import AgentExecutor

def count(event, args, steps=[0]):
    is_write = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if is_write or event in ("os.rename", "os.remove", "os.mkdir", "os.chmod", "os.rmdir"):
        if any(place in str(args[0]) for place in (sys.argv[1], "/run-")):
            steps[0] += 1
            if steps[0] == int(sys.argv[2]):
                steps[0] += 1
                if is_write and args[2] & os.O_TRUNC:  # Just after it was emptied.
                    os.close(os.open(args[0], args[2], 0o644))
                os.kill(os.getpid(), 9)

sys.addaudithook(count)
AgentExecutor().execute(agent="fixer", task="Hi", workspace=sys.argv[1], verify=lambda r: False)
"""


def test_a_run_killed_before_any_one_of_its_writes_can_be_undone(model, repo):
    steps = [
        FIX,
        write("a/new.py"),
        edit("calc.py", "+", "*"),
        ("move_file", {"path": "notes.txt", "new_path": "a/moved"}),
    ]
    save(repo, {"notes.txt": "Mine."})
    model.script(lambda request: "Done." if request.tool_results else Response(tool_calls=steps))
    before, had_edits = snapshot(repo), 0
    for step in range(1, 500):
        done = subprocess.run([sys.executable, "-c", KILLED_AT_A_STEP, repo, str(step)])
        had_edits += snapshot(repo) != before
        assert (step, undo(repo).left, snapshot(repo)) == (step, [], before)
        if done.returncode != -signal.SIGKILL:
            break
    assert (done.returncode, had_edits > 20) == (0, True)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_to_the_cli_undoes_the_edits(model, repo, stop):
    model.script(EDIT, HANG)
    child = start(repo)
    eventually(lambda: len(model.requests) == 2)
    child.send_signal(stop)
    assert "these changes were undone" in child.communicate()[1]
    assert (repo / "calc.py").read_text() == CODE


@pytest.mark.parametrize("main", ["asyncio.run", "asyncio.new_event_loop().run_until_complete"])
def test_ctrl_c_under_the_async_executor_undoes_the_edits(model, repo, main):
    model.script(EDIT, HANG)
    call = f"claude_flow.AsyncAgentExecutor().execute(agent='fixer', task='Hi', workspace='{repo}')"
    child = subprocess.Popen([sys.executable, "-c", f"import asyncio, claude_flow; {main}({call})"])
    eventually(lambda: len(model.requests) == 2)
    child.send_signal(signal.SIGINT)
    child.wait()
    assert (repo / "calc.py").read_text() == CODE


def test_the_next_run_undoes_one_that_was_killed_in_its_check(model, work, repo):
    tamper = "open('test_calc.py', 'w').write('def test_add(): pass')\nimport time; time.sleep(99)"
    model.script(Response.calling("write_file", path="calc.py", content=tamper), "Done.")
    child = start(repo, "--verify", PYTEST)
    eventually(lambda: (repo / "test_calc.py").read_text() != TEST)
    child.kill()
    child.communicate()
    result = work(verify=PYTEST)
    assert ("did not finish" in result.warnings[0], "assert -1 == 5" in result.error) == (
        True,
        True,
    )
    assert git(repo, "diff") == ""


@pytest.mark.parametrize("full", ["calc.py", "copies"])
def test_a_full_disk_loses_nothing(work, repo, monkeypatch, full):
    def write_bytes(path, data, real=Path.write_bytes):
        if full in path.parts and b"a + b" in data:
            real(path, data[:5])
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    result = work(FIX, verify=PYTEST)
    assert "No space left" in result.tool_calls[0].result
    assert (result.success, result.changes, (repo / "calc.py").read_text()) == (False, "", CODE)


def test_a_second_process_waits_for_its_turn(model, run, repo):
    model.script(EDIT, HANG)
    child = start(repo)
    eventually(lambda: len(model.requests) == 2)
    (repo / "sub").mkdir()
    assert "Another run is using" in run(workspace=repo / "sub", timeout=500).error
    assert (len(model.requests), "a + b" in (repo / "calc.py").read_text()) == (2, True)
    child.terminate()
    child.communicate()


def test_threads_take_turns_and_a_check_can_make_a_run_of_its_own(model, run, repo):
    def answer(request):
        task = request.prompt.rpartition(" ")[2]
        step = Response.calling("write_file", path="calc.py", content=task)
        return "Done." if request.tool_results or task == "Review" else step

    def check(result):
        assert run("Review", workspace=repo).success
        seen.append((repo / "calc.py").read_text() == result.task)
        return False

    before, seen = snapshot(repo), []
    model.script(answer)
    items = [
        {"agent": "fixer", "task": str(n), "workspace": repo, "verify": check} for n in range(8)
    ]
    AgentExecutor().execute_many(items, 8)
    assert (seen, snapshot(repo)) == ([True] * 8, before)


@pytest.mark.parametrize("sandbox", [True, False])
def test_what_the_first_check_destroys_is_not_lost(work, repo, sandbox):
    commit(repo, {"needs.txt": "pytest\n", "other.py": "x=1\n"})
    save(repo, {"notes.txt": "Mine", "plan.md": "Also mine"})
    verify = "sh -c 'rm -f *.txt; echo > plan.md; echo x = 1 > other.py; false'"
    result = work(verify=verify, sandbox=sandbox)
    assert [(repo / name).read_text() for name in ("needs.txt", "notes.txt")] == [
        "pytest\n",
        "Mine",
    ]
    kept = [Path(each.split()[-1][:-1]) for each in result.warnings if "earlier version" in each]
    assert [each.read_text() for each in kept] == ["x=1\n", "Also mine"]


def test_an_undo_that_had_to_leave_a_file_can_be_tried_again(work, repo):
    work(FIX, verify=PYTEST)
    fixed = (repo / "calc.py").read_text()
    save(repo, {"calc.py": f"{fixed}# Mine\n"})
    assert (undo(repo).restored, undo(repo).left) == ([], [])
    save(repo, {"calc.py": fixed})
    assert (undo(repo).restored, (repo / "calc.py").read_text()) == (["calc.py"], CODE)
