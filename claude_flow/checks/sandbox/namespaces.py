"""Stands in for bubblewrap where that is not installed, taking those of its arguments that we use.

The confinement is the kernel's, the same either way. This runs as a script in an isolated Python,
before every check, so it imports nothing of ours and little else.
"""

import ctypes
import os
import sys

_NEW_MOUNTS, _NEW_IPC, _NEW_USER = 0x20000, 0x8000000, 0x10000000
_NEW_PIDS, _NEW_NETWORK = 0x20000000, 0x40000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _BIND, _RECURSIVE, _PRIVATE = 1, 2, 4, 0x1000, 0x4000, 0x40000
_SET_DEATH_SIGNAL, _DROP_CAPABILITY, _NO_NEW_PRIVILEGES = 1, 24, 38
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _DETACH = 442, -100, 0x8000, 2
_INTERNET, _DATAGRAM, _SET_INTERFACE_FLAGS = 2, 2, 0x8914
_SIGKILL, _SIGPIPE, _SIGXFSZ = 9, 13, 25
_OPERANDS = {"--bind": 2, "--ro-bind": 2, "--symlink": 2, "--share-net": 0, "--unshare-all": 0}
_OPERANDS["--die-with-parent"] = 0
_CANNOT_RUN = 126

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *args: object) -> int:
    values = [os.fsencode(each) if isinstance(each, str) else each for each in args]
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in values]
    if (result := int(getattr(_libc, function)(*wide))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), f"{function}{args[:2]}")
    return result


def _enter_namespaces(*, with_network: bool) -> None:
    user, group = os.getuid(), os.getgid()
    network = 0 if with_network else _NEW_NETWORK
    _call("unshare", _NEW_USER | _NEW_MOUNTS | _NEW_IPC | _NEW_PIDS | network)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    if network:  # It has a loopback of its own, which starts switched off.
        handle = _call("socket", _INTERNET, _DATAGRAM, 0)
        request = b"lo".ljust(16, b"\0") + (1).to_bytes(2, sys.byteorder).ljust(24, b"\0")
        _call("ioctl", handle, _SET_INTERFACE_FLAGS, request)
        os.close(handle)


def _carry_on_in_a_child() -> None:
    """The parent stays behind to reap whatever ends, and exits as the child does."""
    if child := os.fork():
        while (ended := os.wait())[0] != child:
            pass
        code = os.waitstatus_to_exitcode(ended[1])
        os._exit(code if code >= 0 else 128 - code)
    _call("prctl", _SET_DEATH_SIGNAL, _SIGKILL, 0, 0, 0)


def _mount(kind: str, target: str, flags: int = _NO_SUID | _NO_DEVICES, options: str = "") -> None:
    os.makedirs(target, exist_ok=True)
    _call("mount", kind, target, kind, flags, options)


def _bind(source: str, target: str) -> None:
    if not os.path.exists(target):
        os.makedirs(target if os.path.isdir(source) else os.path.dirname(target), exist_ok=True)
    if not os.path.exists(target):
        os.close(os.open(target, os.O_CREAT))
    _call("mount", source, target, None, _BIND | _RECURSIVE, None)


def _seal(target: str, flags: int) -> None:
    attributes = (ctypes.c_uint64 * 4)(_READ_ONLY)
    _call("syscall", _MOUNT_SETATTR, _AT_CWD, target, flags, attributes, ctypes.sizeof(attributes))


def _make_devices(folder: str) -> None:
    _mount("tmpfs", folder)
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        _bind(f"/old/dev/{name}", f"{folder}/{name}")
    _mount("devpts", f"{folder}/pts", _NO_SUID, "newinstance,ptmxmode=0666")
    os.mkdir(f"{folder}/shm")
    links = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1"}
    for name, target in (links | {"stderr": "fd/2"}).items():
        os.symlink(target, f"{folder}/{name}")


def _build_root(steps: list[list[str]]) -> None:
    """The real root is at /old while the new one is put together at /new."""
    _call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    _mount("tmpfs", "/tmp")
    os.mkdir("/tmp/old")
    _call("pivot_root", "/tmp", "/tmp/old")
    _mount("tmpfs", "/new")
    for flag, *operands in steps:
        target = f"/new{operands[-1]}" if operands else ""
        if flag in ("--bind", "--ro-bind"):
            _bind(f"/old{operands[0]}", target)
        if flag in ("--ro-bind", "--remount-ro"):
            _seal(target, _AT_RECURSIVE if flag == "--ro-bind" else 0)
        elif flag == "--tmpfs":
            _mount("tmpfs", target)
        elif flag == "--proc":  # Read-only, since root could set the kernel's options through it.
            _mount("proc", target, _NO_SUID | _NO_DEVICES | _READ_ONLY)
        elif flag == "--dev":
            _make_devices(target)
        elif flag == "--symlink":
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.symlink(operands[0], target)
    os.chdir("/new")
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _DETACH)
    os.chdir(next(step[1] for step in steps if step[0] == "--chdir"))


def _give_up_privileges() -> None:
    with open("/proc/sys/kernel/cap_last_cap") as file:
        for capability in range(int(file.read()) + 1):
            _call("prctl", _DROP_CAPABILITY, capability, 0, 0, 0)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def _main(args: list[str]) -> None:
    steps = []
    while args[0] != "--":
        size = 1 + _OPERANDS.get(args[0], 1)
        steps.append(args[:size])
        del args[:size]
    _call("prctl", _SET_DEATH_SIGNAL, _SIGKILL, 0, 0, 0)
    _enter_namespaces(with_network=["--share-net"] in steps)
    _carry_on_in_a_child()  # Process 1. When it ends, the kernel ends all that it started.
    _build_root(steps)
    _carry_on_in_a_child()
    _give_up_privileges()
    for ignored_by_python in (_SIGPIPE, _SIGXFSZ):
        _libc.signal(ignored_by_python, None)
    _call("execvp", args[1], (ctypes.c_char_p * len(args))(*map(os.fsencode, args[1:])))


if __name__ == "__main__":
    try:
        _main(sys.argv[1:])
    except OSError as error:
        print(f"sandbox: {error}", file=sys.stderr, flush=True)
        os._exit(_CANNOT_RUN)
