"""Runs the real Claude Code or Codex on a scripted model, and prints what that model was sent.

It is started in a network namespace of its own, so loopback is all that either can reach.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from claude_flow.testing import Response, ScriptedProvider

agent, modules, task, *steps = sys.argv[1:]
sent = []


def answer(request):
    """Each step is a shell command, or "" for the end of a turn."""
    names = {each.get("name") for each in request.body.get("tools", [])}
    if not names:  # Such as a request for the session's title.
        return "A title"
    sent.append(json.dumps(request.body))
    if not (command := steps.pop(0) if steps else ""):
        return "Done."
    if agent == "claude":
        return Response.calling("Bash", command=command)
    return Response.calling("exec_command", cmd=command)


with ScriptedProvider(answer) as model:
    url = model.env["ANTHROPIC_BASE_URL"]
    env = {name: os.environ[name] for name in ("PATH", "HOME", "CLAUDE_FLOW_SEMANTIC")}
    if agent == "claude":
        [program] = Path(modules).glob("@anthropic-ai/claude-code-*/claude")
        command = [
            program,
            "-p",
            task,
            "--allowedTools",
            "Bash",
            "--output-format",
            "stream-json",
            "--verbose",
        ]
        env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
        env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    else:
        home = Path(env["HOME"], ".codex")
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text(
            f'model = "scripted"\nmodel_provider = "scripted"\n'
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}"\n'
            f'[projects."{Path.cwd()}"]\ntrust_level = "trusted"\n'
        )
        # The only hook is the one that this test has just installed.
        flags = ["--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
        command = [Path(modules, ".bin/codex"), "exec", *flags, task]
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )
print(json.dumps({"code": done.returncode, "said": done.stdout + done.stderr, "sent": sent}))
