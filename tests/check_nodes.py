"""Installs agentic-flow afresh and runs the demo, on Node 20 and on conda-forge's newest Node.

Not a pytest module, because it needs package registries. It needs micromamba.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

MOST_MEGABYTES = 50


def demo_on(package, folder):
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", folder / "node", package], check=True)
    env = os.environ | {
        "PATH": f"{folder / 'node/bin'}:{os.environ['PATH']}",
        "CLAUDE_FLOW_CACHE_DIR": str(folder / "cache"),
    }
    for command in ("demo", "doctor"):
        subprocess.run(
            [sys.executable, "-m", "claude_flow", command], cwd=folder, env=env, check=True
        )
    megabytes = int(subprocess.check_output(["du", "-sm", folder / "cache"]).split()[0])
    assert megabytes <= MOST_MEGABYTES, f"the install takes {megabytes} MB"


if __name__ == "__main__":
    for package in ("nodejs=20", "nodejs"):
        with TemporaryDirectory() as scratch:
            demo_on(package, Path(scratch))
