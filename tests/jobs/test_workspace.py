"""File tools: what they can reach, and what a failed run leaves behind."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from claude_flow import AgentExecutor
from claude_flow.testing import Response

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


@pytest.fixture
def repo(project):
    folder = project / "repo"
    folder.mkdir()
    (folder / "calc.py").write_bytes(b"def add(a, b):\r\n    return a - b\r\n")
    (folder / "calc.py").chmod(0o750)
    (folder / "test_calc.py").write_text(
        "from calc import add\ndef test_add(): assert add(2, 3) == 5"
    )
    return folder


def snapshot(folder):
    paths = [path for path in folder.rglob("*") if "__pycache__" not in path.parts]
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mode) for path in paths}


def test_a_failing_test_is_fixed_from_the_command_line(model, cli, repo, bank, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    model.script(
        Response.calling("read_file", path="calc.py"),
        Response.calling(
            "edit_file", path="calc.py", old="b):\n    return a - b", new="b):\n    return a * b"
        ),
        "Done.",
        Response.calling("edit_file", path="calc.py", old="*", new="+"),
        "",
    )
    flags = [
        "--workspace",
        "repo",
        "--verify",
        " ".join(PYTEST),
        "--attempts",
        3,
        "--enable-memory",
    ]
    shown = cli("agent", "run", "coder", "Fix the failing test", *flags).stdout

    assert (repo / "calc.py").read_bytes() == b"def add(a, b):\r\n    return a + b\r\n"
    assert (repo / "calc.py").stat().st_mode & 0o777 == 0o750
    assert model.requests[1].tool_results == ["def add(a, b):\n    return a - b\n"]
    assert "assert 6 == 5" in model.requests[3].prompt
    assert ("+    return a + b" in shown, "verified on attempt 2" in shown) == (True, True)
    [lesson] = bank.list()
    assert ("+    return a + b" in lesson.content, "assert 6 == 5" in lesson.content) == (
        True,
        True,
    )
    assert ("====" in lesson.content, bank.list(kind="rule")) == (False, [])


def test_the_diff_is_one_that_git_applies(fake_agent, run, repo):
    fake_agent.call_tool("write_file", path="new/a b.txt", content="no ending")
    fake_agent.call_tool("write_file", path="new/__init__.py", content="")
    fake_agent.call_tool("edit_file", path="test_calc.py", old="5", new="6")
    fake_agent.call_tool("write_file", path="calc.py", content="one\ntwo\n").answer("Done.")
    before = (repo / "calc.py").read_bytes(), (repo / "test_calc.py").read_bytes()
    result = run(workspace=repo)
    assert (repo / "calc.py").read_bytes() == b"one\r\ntwo\r\n"
    subprocess.run(["git", "apply", "-R"], input=result.changes.encode(), cwd=repo, check=True)
    assert ((repo / "calc.py").read_bytes(), (repo / "test_calc.py").read_bytes()) == before
    assert not (repo / "new").exists()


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


def test_someone_elses_later_edit_is_kept(fake_agent, run, repo):
    fake_agent.call_tool("write_file", path="calc.py", content="ours").answer("Done.")
    result = run(workspace=repo, verify=lambda result: not (repo / "calc.py").write_text("theirs"))
    assert ((repo / "calc.py").read_text(), "edited since" in result.warnings[0]) == (
        "theirs",
        True,
    )


@pytest.mark.parametrize(
    "path",
    ["../secret", "OUTSIDE/secret", "link", "out/secret", "out/new", "dangling", "alias", ".env",
     "sub/.env.local", "prod.env", ".git/config", ".GIT/hooks/x", ".swarm/memory.db", "fifo",
     "a\0b", "loop/../out/secret", "loop/../alias"],
)  # fmt: skip
def test_nothing_outside_or_private_is_read_or_written(fake_agent, run, repo, project, path):
    for name in (
        "../secret",
        ".env",
        "sub/.env.local",
        "prod.env",
        ".git/config",
        ".swarm/memory.db",
    ):
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text("hidden")
    links = {"link": "../secret", "out": "..", "dangling": "../made", "alias": ".env"}
    links["loop"] = "loop"
    for name, target in links.items():
        (repo / name).symlink_to(target)
    os.mkfifo(repo / "fifo")
    path = path.replace("OUTSIDE", str(project))
    fake_agent.call_tool("read_file", path=path).call_tool("write_file", path=path, content="x")
    fake_agent.call_tool("search_files", query="hidden").call_tool("list_files").answer("Done.")
    result = run(workspace=repo)
    read, written, found, listed = result.tool_calls
    assert (read.error, written.error, result.changes) == (True, True, "")
    assert (found.result, listed.result) == ("Nothing matches.", "calc.py\nfifo\ntest_calc.py")
    assert sorted(each.name for each in project.iterdir()) == ["repo", "secret"]


def test_a_hard_link_does_not_carry_a_write_outside(fake_agent, run, repo):
    Path("outside").write_text("kept")
    os.link("outside", repo / "inside")
    fake_agent.call_tool("write_file", path="inside", content="changed").answer("Done.")
    assert (run(workspace=repo).success, Path("outside").read_text()) == (True, "kept")


def test_the_check_does_not_get_the_keys(fake_agent, run, repo, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    assert run(
        workspace=repo, verify=["sh", "-c", 'test -f calc.py -a -z "$ANTHROPIC_API_KEY"']
    ).success


def test_a_long_file_is_read_in_pages_and_an_unclear_edit_is_refused(fake_agent, run, repo):
    (repo / "long.txt").write_text("".join(f"line {n}\n" for n in range(1, 10_001)))
    fake_agent.call_tool("read_file", path="long.txt").call_tool(
        "read_file", path="long.txt", start_line=9999
    )
    fake_agent.call_tool("edit_file", path="long.txt", old="line 1", new="x").answer("Done.")
    first, last, edit = run(workspace=repo).tool_calls
    *_, shown, more = first.result.splitlines()
    assert f"start_line={int(shown.split()[1]) + 1}." in more
    assert (last.result, "more than once" in edit.result) == ("line 9999\nline 10000\n", True)


def test_edits_that_a_check_reformatted_are_not_left_in_silence(fake_agent, run, repo):
    def reformat(result):
        (repo / "a.py").write_text((repo / "a.py").read_text().replace("=1", " = 1"))
        return False

    fake_agent.call_tool("write_file", path="a.py", content="a=1\n").answer("Done.")
    fake_agent.call_tool("edit_file", path="a.py", old="1", new="2").answer("Done.")
    result = run(workspace=repo, verify=reformat, attempts=2)
    assert ("+a = 2" in result.changes, "keeps the edits" in result.warnings[0]) == (True, True)


def test_runs_in_one_folder_take_turns(model, repo):
    def answer(request):
        edit = Response.calling("write_file", path="calc.py", content=request.prompt)
        return "Done." if request.tool_results else edit

    before, seen = snapshot(repo), []
    model.script(answer)
    check = lambda result: seen.append((repo / "calc.py").read_text() == result.task) or False  # noqa: E731
    items = [
        {"agent": "coder", "task": str(n), "workspace": repo, "verify": check} for n in range(8)
    ]
    AgentExecutor().execute_many(items, 8)
    assert (seen, snapshot(repo)) == ([True] * 8, before)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_an_edit_keeps_the_encoding_and_its_mark(fake_agent, run, repo, encoding):
    (repo / "a.txt").write_bytes("\ufeffcafé".encode(encoding))
    fake_agent.call_tool("edit_file", path="a.txt", old="caf", new="th").answer("Done.")
    run(workspace=repo)
    assert (repo / "a.txt").read_bytes() == "\ufeffthé".encode(encoding)
