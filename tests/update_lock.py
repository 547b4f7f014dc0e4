"""Writes the runtime's package-lock.json: `python -m tests.update_lock`.

npm installs what a lock lists. This one lists agentic-flow without its own dependencies, which
come to 1.7 GB. The manifests name the few of them that are ever loaded.
"""

import json
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import ROOT

RUNTIME = ROOT / "claude_flow/agentic_flow/runtime"
LOCK = "package-lock.json"


def npm(folder, *args):
    return subprocess.check_output(["npm", *args], cwd=folder, text=True).strip()


def resolve(folder):
    flags = ["--package-lock-only", "--ignore-scripts", "--omit-lockfile-registry-resolved"]
    npm(folder, "install", *flags)
    return json.loads((folder / LOCK).read_text())


def write_lock(folder):
    shutil.copytree(RUNTIME, folder, ignore=shutil.ignore_patterns(LOCK))
    manifest = json.loads((folder / "package.json").read_text())
    version = manifest["dependencies"].pop("agentic-flow")
    (folder / "package.json").write_text(json.dumps(manifest))
    lock = resolve(folder)

    about = npm(folder, "view", f"agentic-flow@{version}", "dist.integrity", "bin", "--json")
    about = json.loads(about)
    entry = {"version": version, "integrity": about["dist.integrity"], "bin": about["bin"]}
    lock["packages"]["node_modules/agentic-flow"] = entry
    # This one is for browsers.
    del lock["packages"]["node_modules/@huggingface/transformers"]["dependencies"][
        "onnxruntime-web"
    ]
    (folder / LOCK).write_text(json.dumps(lock))
    shutil.copy(RUNTIME / "package.json", folder)
    resolve(folder)  # Drops what is no longer needed.
    shutil.copy(folder / LOCK, RUNTIME)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_lock(Path(scratch, "runtime"))
