"""The pinned copy of agentic-flow in the user's cache folder."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from claude_flow._files import cache_dir, model_dir
from claude_flow.agentic_flow import TESTED_VERSION
from claude_flow.errors import AgentError
from claude_flow.process.lifecycle import Deadline, run
from claude_flow.process.runners import Command, CommandSpec, split_command

COMMAND_VARIABLE = "CLAUDE_FLOW_AGENTIC_FLOW"

_MANIFESTS = Path(__file__).parent / "runtime"
_DIST = "node_modules/agentic-flow/dist"
_COMPLETE, _HAS_REASONINGBANK = ".complete", ".reasoningbank"
_NODE_REMEDY = "Install Node 20 or newer from https://nodejs.org."
_LOAD_REASONINGBANK = f"""
const {{ default: Database }} = await import('better-sqlite3');
new Database(':memory:').close();
const {{ computeEmbedding }} = await import('./{_DIST}/reasoningbank/utils/embeddings.js');
console.error = (...parts) => {{ console.warn(...parts); process.exit(1); }};
await computeEmbedding('ready');
process.exit(0);
"""


def home() -> Path:
    return cache_dir() / f"agentic-flow-{TESTED_VERSION}"


def is_installed(*, reasoningbank: bool = False) -> bool:
    marker = _HAS_REASONINGBANK if reasoningbank else _COMPLETE
    return (home() / marker).exists() and (home() / _DIST / "cli-proxy.js").exists()


def resolve_command(chosen: CommandSpec | None, env: Mapping[str, str]) -> list[str]:
    """The arguments that start agentic-flow: the caller's, the environment's or the pinned copy."""
    chosen = chosen or env.get(COMMAND_VARIABLE)
    if not chosen:
        if not is_installed():
            node_version(env)
            state = "is only partly installed" if home().exists() else "is not installed"
            raise AgentError(f"agentic-flow {state}. Run `claude-flow setup`.", "not_installed")
        chosen = home() / _DIST / "cli-proxy.js"
    args = split_command(chosen)
    return ["node", *args] if args[0].endswith((".js", ".mjs")) else args


def node_version(env: Mapping[str, str]) -> str:
    """The version of the Node on PATH. Raises if there is none, or it is too old."""
    try:
        version = run(Command(["node", "--version"], env=env), Deadline(30)).stdout.strip()
    except OSError:
        raise AgentError(f"Node was not found on PATH. {_NODE_REMEDY}", "not_installed") from None
    major = re.match(r"v(\d+)\.", version)
    if not major or int(major[1]) < 20:
        problem = f"Node {version} is too old" if major else "The Node on PATH does not start"
        raise AgentError(f"{problem}. {_NODE_REMEDY}", "not_installed")
    return version


def install(*, reasoningbank: bool = False, report: Callable[[str], None] = print) -> None:
    """Make sure that the pinned copy is there and starts, replacing a damaged one."""
    node_version(os.environ)
    with _exclusive(report):
        if not (is_installed() and _starts(home())):
            report(f"Installing agentic-flow {TESTED_VERSION} (1.7 GB) in {home()}")
            _install_tree()
        if reasoningbank and not is_installed(reasoningbank=True):
            report("Building better-sqlite3 and fetching the embedding model")
            _step(["npm", "rebuild", "better-sqlite3"], home())
            _step(["node", "--input-type=module", "--eval", _LOAD_REASONINGBANK], home())
            (home() / _HAS_REASONINGBANK).touch()


def uninstall(report: Callable[[str], None] = print) -> list[Path]:
    """Remove what was installed, and nothing else in the cache folder."""
    with _exclusive(report):
        ours = [path for path in (home(), _staging(), model_dir()) if path.exists()]
        for path in ours:
            _remove(path)
    return ours


def _install_tree() -> None:
    """Build beside the final place and rename, so that a half-built tree is never used."""
    staging = _staging()
    _remove(staging)
    staging.mkdir()
    try:
        for name in ("package.json", "package-lock.json"):
            shutil.copyfile(_MANIFESTS / name, staging / name)
        _step(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], staging)
        _check_start(staging)
        (staging / _COMPLETE).touch()
        _remove(home())
        staging.rename(home())
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _staging() -> Path:
    return home().with_name(f"{home().name}.partial")


def _remove(tree: Path) -> None:
    if tree.exists():
        (tree / _COMPLETE).unlink(missing_ok=True)
        shutil.rmtree(tree)


def _check_start(tree: Path) -> None:
    _step(["node", f"{_DIST}/cli-proxy.js", "--version"], tree)


def _starts(tree: Path) -> bool:
    try:
        _check_start(tree)
    except AgentError:
        return False
    return True


def _step(args: list[str], cwd: Path) -> None:
    try:
        finished = run(Command(args, cwd=cwd), Deadline(3600))
    except FileNotFoundError:
        raise AgentError(f"{args[0]} is not on PATH. {_NODE_REMEDY}", "not_installed") from None
    if finished.exit_code != 0:
        detail = "\n".join(
            [line for line in finished.stderr.splitlines() if " warn " not in line][:15]
        )
        raise AgentError(
            f"`{' '.join(args[:2])}` failed. Fix the cause and run `claude-flow setup`.\n{detail}",
            "not_installed",
            command=args,
            exit_code=finished.exit_code,
            stderr=finished.stderr,
        )


@contextmanager
def _exclusive(report: Callable[[str], None]) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        lock = FileLock(cache_dir() / "setup.lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            report("Waiting for another install to finish")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        message = f"Cannot write to {cache_dir()}: {error}. Set CLAUDE_FLOW_CACHE_DIR to move it."
        raise AgentError(message, "not_installed") from error
