"""Other coding agents get the rules, and are held to them."""

import json
import re
import subprocess
import sys

import pytest

from claude_flow import AgentExecutor, SettingsError
from claude_flow._files import state_dir
from claude_flow.integrations import settings_files
from claude_flow.integrations.answering import answer
from tests.prepare import other_agents
from tests.rules.test_enforcement import FLOAT, JOB, MONEY, RIGHT, WRONG
from tests.rules.test_files import FILE, NAME
from tests.support import ROOT
from tests.workspace.projects import commit, git, save, snapshot


@pytest.fixture
def repo(project):
    return commit(project, {NAME: FILE, "old.py": f"{WRONG}\n"})


def hook(event, **more):
    return answer(
        json.dumps({"hook_event_name": event, "session_id": "s", "cwd": ".", **more}).encode()
    )


def context(reply):
    return reply["hookSpecificOutput"]["additionalContext"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_one_correction_stops_the_real_programs_and_fails_a_fresh_clone(
    agent, model, cli, bank, project, tmp_path, monkeypatch
):
    commit(project, {"README.md": "A shop\n"})
    model.script(WRONG, {"forbid": FLOAT})
    bank.feedback(AgentExecutor().execute(JOB).task_id, False, MONEY, answer=RIGHT)
    [rule] = bank.list(kind="rule")
    cli("agent", "memory", "enforce", rule.id, "--yes", "--path", "*.py")
    cli("agent", "memory", "publish", rule.id)
    cli("hooks", "install", agent)
    commit(project, {})
    save(project, {"mine.py": "mine = float(1)\n"})

    steps = [f"echo '{WRONG}' > shop.py", "", f"echo '{RIGHT}' > shop.py"]
    apart = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    command = [
        sys.executable,
        ROOT / "tests/rules/other_agent.py",
        agent,
        other_agents(),
        "Read a price",
        *steps,
    ]
    ran = json.loads(subprocess.check_output([*apart, *command]))
    assert (ran["code"], len(ran["sent"])) == (0, 4), ran["said"]
    assert (
        "Follow these rules" in ran["sent"][0],
        "Earlier task: Read a price" in ran["sent"][0],
    ) == (True, True)
    assert (f"shop.py:1: {MONEY}" in ran["sent"][2], "mine.py:1" in ran["sent"][2]) == (True, False)
    assert (project / "shop.py").read_text() == f"{RIGHT}\n"

    git(tmp_path, "clone", "-q", project, "clone")
    monkeypatch.chdir(save(tmp_path / "clone", {"shop.py": WRONG}))
    assert "shop.py:1" in cli("check", code=1).stdout


def test_an_agent_is_sent_back_three_times_and_then_the_user_is_told(repo):
    save(repo, {"old.py": f"{WRONG}\nmine = float(1)\n"})
    hook("UserPromptSubmit", prompt="A private prompt")
    commit(repo, {"old.py": f"{WRONG}\nmine = float(1)\nits = float(2)\n"})
    for _ in range(3):
        reply = hook("Stop")
        assert (reply["decision"], "old.py:3" in reply["reason"], "mine" in reply["reason"]) == (
            "block",
            True,
            False,
        )
        hook("UserPromptSubmit", prompt=reply["reason"])
    reply = hook("Stop")
    assert list(reply) == ["systemMessage"]
    assert ("still breaks" in reply["systemMessage"], hook("Stop")) == (True, {})
    stored = b"".join(each.read_bytes() for each in state_dir().rglob("*") if each.is_file())
    assert (b"private prompt" in stored, (repo / ".swarm").exists()) == (False, False)


def test_what_it_is_given_fits_and_starts_with_the_rules_that_are_checked(repo, bank):
    bank.add("Read a price", "Prices are in cents.")
    assert all(
        each in context(hook("UserPromptSubmit", prompt="Read a price"))
        for each in (MONEY, "in cents")
    )
    save(repo, {f".claude/rules/a{number}.md": f"Rule {number}. " * 300 for number in range(9)})
    given = context(hook("SessionStart"))
    assert (len(given) <= 10_000, MONEY in given, "more rules did not fit" in given) == (
        True,
        True,
        True,
    )


def test_a_hook_that_fails_says_so_and_blocks_nothing(repo, cli):
    hook("SessionStart")
    save(repo, {NAME: "---\nforbid: '('\n---\nText"})
    reply = hook("Stop")
    assert list(reply) == ["systemMessage"]
    assert f"{NAME}:2" in reply["systemMessage"]
    assert "could not apply" in cli("hooks", "run", stdin="not JSON").stdout


def test_a_rules_command_runs_the_agents_code_in_the_sandbox(repo, bank, tmp_path):
    bank.add_rule("It must run.", check=[sys.executable, "app.py"])
    hook("SessionStart")
    save(repo, {"app.py": f"open({str(tmp_path / 'home/escaped')!r}, 'w')\nraise SystemExit('No')"})
    assert (hook("Stop")["decision"], (tmp_path / "home/escaped").exists()) == ("block", False)


def test_installing_can_be_repeated_and_removing_leaves_what_was_there(repo, cli):
    theirs = {
        "model": "é",
        "hooks": {"Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "say"}]}]},
    }
    save(repo, {".claude/settings.json": json.dumps(theirs, indent=4, ensure_ascii=False) + "\n"})
    before = snapshot(repo)
    for _ in range(2):
        cli("hooks", "install")
    assert len(json.loads((repo / ".claude/settings.json").read_text())["hooks"]["Stop"]) == 2
    cli("hooks", "remove")
    assert snapshot(repo) == before


@pytest.mark.parametrize("text", ["{", "[]", '{"hooks": [1]}', '{"hooks": {"Stop": "x"}}'])
def test_a_file_that_cannot_be_understood_is_left_alone(repo, text):
    save(repo, {".codex/hooks.json": text})
    with pytest.raises(SettingsError, match="left as it is"):
        settings_files.install(repo, "codex")
    assert (repo / ".codex/hooks.json").read_text() == text


def test_a_rule_that_the_agent_deletes_still_judges_its_work(repo):
    hook("UserPromptSubmit", prompt="Read a price")
    (save(repo, {"new.py": WRONG}) / NAME).unlink()
    assert hook("Stop")["decision"] == "block"
    save(repo, {"new.py": RIGHT})
    assert f"The agent changed {NAME}" in hook("Stop")["systemMessage"]


def test_what_the_user_writes_after_interrupting_is_not_the_agents(repo):
    hook("UserPromptSubmit", prompt="Read a price")
    save(repo, {"new.py": WRONG})
    assert hook("Stop")["decision"] == "block"
    save(repo, {"new.py": RIGHT, "mine.py": WRONG})
    hook("UserPromptSubmit", prompt="Something else")
    assert hook("Stop") == {}


def test_a_rule_that_git_ignores_judges_the_work_that_deletes_it(project):
    commit(project, {".gitignore": ".claude/\n", NAME: FILE})
    hook("UserPromptSubmit", prompt="Read a price")
    (save(project, {"new.py": WRONG}) / NAME).unlink()
    assert hook("Stop")["decision"] == "block"


@pytest.mark.parametrize("step", ["checkout -q release", "pull -q --rebase", "pull -q --no-rebase"])
def test_what_git_brings_is_not_the_agents_but_what_it_adds_is(repo, tmp_path, step):
    git(repo, "checkout", "-qb", "release")
    commit(repo, {"theirs.py": "theirs = float(1)\n"})
    git(tmp_path, "clone", "-q", "--bare", repo, "server")
    git(repo, "checkout", "-q", "main")
    git(repo, "remote", "add", "origin", tmp_path / "server")
    git(repo, "config", "user.email", "me@a.test")
    if "pull" in step:
        git(repo, "branch", "-qD", "release")
        step += " --no-edit origin release"
    commit(repo, {"mine.py": "mine = float(2)\n"})
    hook("UserPromptSubmit", prompt="Catch up")
    git(repo, *step.split())
    commit(repo, {"theirs.py": "theirs = float(1)\nits = float(3)\n"})
    git(repo, "-c", "user.email=me@a.test", "commit", "-q", "--amend", "--no-edit")
    git(repo, "push", "-q", "origin", "HEAD:refs/heads/work")
    assert re.findall(r"\w+\.py:\d", hook("Stop")["reason"]) == ["theirs.py:2"]
    save(repo, {"theirs.py": "theirs = float(1)\n"})
    assert hook("Stop") == {}


def test_a_line_that_moves_to_another_file_is_not_new(repo):
    hook("UserPromptSubmit", prompt="Split the module")
    save(repo, {"old.py": "import new\n", "new.py": f"{WRONG}\n"})
    assert hook("Stop") == {}
    save(repo, {"new.py": "", "one.py": WRONG, "two.py": WRONG})
    assert re.findall(r"\w+\.py:\d", hook("Stop")["reason"]) == ["two.py:1"]


def test_an_amended_commit_is_the_agents(repo):
    commit(repo, {"old.py": RIGHT, "other.py": ""})
    hook("UserPromptSubmit", prompt="Tidy up")
    git(save(repo, {"old.py": f"{WRONG}\n"}), "commit", "-qa", "--amend", "--no-edit")
    assert hook("Stop")["decision"] == "block"
