"""What a confined command may reach. Whatever is not named here is out of its reach."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from claude_flow.checks.sandbox import toolchains
from claude_flow.workspace import private
from claude_flow.workspace.tree import Survey, Tree

_HARMLESS_VARIABLE = re.compile(
    r"""(?x) PATH | HOME | USER | LOGNAME | SHELL | LANG(?:UAGE)? | LC_\w+ | TZ | CI
    | (?:DY)?LD_LIBRARY_PATH | SSL_CERT_(?:FILE|DIR) | CC | CXX | SDKROOT | DEVELOPER_DIR
    | PYTHON(?:PATH|HASHSEED|DONTWRITEBYTECODE|UTF8|WARNINGS) | PYTEST_(?:ADDOPTS|PLUGINS)
    | PYTEST_DISABLE_PLUGIN_AUTOLOAD | DJANGO_SETTINGS_MODULE | VIRTUAL_ENV | CONDA_PREFIX
    | PYENV_(?:ROOT|VERSION) | NODE_(?:ENV|PATH|OPTIONS) | NVM_DIR | VOLTA_HOME | JAVA_HOME
    | CARGO_HOME | RUSTUP_(?:HOME|TOOLCHAIN) | RUSTFLAGS | GO(?:ROOT|PATH|MODCACHE|FLAGS)"""
)
_LOCAL_SETTINGS = re.compile(r"(?i)(?<!lock)\.(?:toml|json|ya?ml|ini|cfg|conf|properties)$")
_TEST_CREDENTIAL = re.compile(r"(?i)(?:^|/)(?:tests?|testdata|fixtures|spec)/|\.env\.test")
_DEPTH_IN_IGNORED_FOLDERS = 3


@dataclass(frozen=True)
class Grants:
    """What the caller has allowed besides."""

    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    variables: Sequence[str] = ()
    network: bool = False


@dataclass(frozen=True)
class Policy:
    """Where two paths overlap, the longer one decides."""

    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    network: bool = False


def variables(env: Mapping[str, str], grants: Grants, scratch: Path) -> dict[str, str]:
    kept = {
        name: value
        for name, value in env.items()
        if _HARMLESS_VARIABLE.fullmatch(name) or name in grants.variables
    }
    caches = {"GOCACHE": str(scratch / "go"), "npm_config_cache": str(scratch / "npm")}
    return caches | {"npm_config_update_notifier": "false"} | kept | {"TMPDIR": str(scratch)}


def surroundings(tree: Tree, programs: Iterable[Path], env: Mapping[str, str]) -> Policy:
    """What lies outside the workspace and is needed to run these programs. It cannot change."""
    installs = toolchains.needed_for(programs, env, tree.root)
    projects = {tree.git.top, *toolchains.editable_sources(installs)}
    projects = {each for each in projects if toolchains.is_outside(each, tree.root, env)}
    hidden = [*_unshared(Path("/etc"), depth=2)]
    for folder in installs:
        hidden += private.credentials_under(folder, depth=1)
    for folder in projects:
        project = Tree(folder)
        hidden += secrets_in(project, project.survey())
    store = [tree.git.store] if tree.git.store else []
    return Policy([*toolchains.SYSTEM, *installs, *projects, *store], hidden=hidden)


def for_check(
    around: Policy, tree: Tree, survey: Survey, sealed: Iterable[str], grants: Grants
) -> Policy:
    """`sealed` names what is read-only inside the workspace."""
    root, granted = tree.root, [*grants.read, *grants.write]
    # What lies in the workspace is decided here, so that it can differ from one check to the next.
    hidden = [each for each in around.hidden if root not in each.parents]
    hidden += [*secrets_in(tree, survey), root / ".swarm"]
    read_only = [root / name for name in sealed if not (root / name).is_symlink()]
    # Test runners for JavaScript keep their caches among the installed packages.
    caches = [
        each / name
        for each in read_only
        if each.name == "node_modules"
        for name in (".cache", ".vite", ".vite-temp")
    ]
    return Policy(
        readable=[*around.readable, *(e for e in read_only if e not in grants.write), *grants.read],
        writable=[root, *(each for each in caches if not each.is_symlink()), *grants.write],
        hidden=[each.resolve() for each in hidden if each.resolve() not in granted],
        network=grants.network,
    )


def secrets_in(tree: Tree, survey: Survey) -> Iterator[Path]:
    """Credentials, and ignored settings files. What else git ignores may be needed to build."""
    for name in filter(private.is_credential, survey.files):
        if not (name in tree.tracked and _TEST_CREDENTIAL.search(name)):
            yield tree.root / name
    for name in survey.ignored:
        path = tree.root / name
        if private.is_credential(name) or _LOCAL_SETTINGS.search(name) or path.name == ".swarm":
            yield path
        elif name.endswith("/") and path.name not in (*private.INSTALLED, *private.CACHES):
            if not (path / "pyvenv.cfg").exists():
                yield from private.credentials_under(path, _DEPTH_IN_IGNORED_FOLDERS)
        elif path.is_file() and _starts_with_a_key(path):
            yield path


def _starts_with_a_key(path: Path) -> bool:
    if not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return private.is_private_key(file.read(4096))


def _unshared(folder: Path, depth: int) -> Iterator[Path]:
    """What other users cannot read, though we can, as root can `/etc/shadow`."""
    for entry in os.scandir(folder):
        if entry.is_symlink() or not os.access(entry, os.R_OK):
            continue
        if not entry.stat().st_mode & stat.S_IROTH or entry.name in ("environment", "pip.conf"):
            yield Path(entry)
        elif depth > 1 and entry.is_dir():
            yield from _unshared(Path(entry), depth - 1)
