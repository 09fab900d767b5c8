"""The system calls that Python 3.11 does not wrap."""

import ctypes
import os
import struct
from typing import Any

CLONE_THREAD = 0x00010000
CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

MS_RDONLY = 0x1
MS_NOSUID = 0x2
MS_NODEV = 0x4
MS_NOEXEC = 0x8
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MS_INERT = MS_NOSUID | MS_NODEV | MS_NOEXEC

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_CAPBSET_DROP = 24
PR_SET_TIMERSLACK = 29
PR_SET_NO_NEW_PRIVS = 38

CAP_NET_BIND_SERVICE = 10
CAP_NET_ADMIN = 12
CAP_NET_RAW = 13

_MNT_DETACH = 2
_AT_FDCWD = -100
_AT_RECURSIVE = 0x8000
_MOUNT_ATTR_RDONLY_NOSUID = 0x3
_SYS_PIDFD_GETFD, _SYS_MOUNT_SETATTR = 438, 442  # The same on every architecture.

# Other systems import this too: to draw tasks for a server, or to be told that they are not Linux.
_libc: Any = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None


def checked(result: int, what: str) -> int:
    """Raise the `OSError` behind a C call's -1."""
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")
    return result


def unshare(flags: int) -> None:
    checked(_libc.unshare(flags), "unshare")


def setns(namespace: int, kind: int) -> None:
    checked(_libc.setns(namespace, kind), "setns")


def prctl(option: int, value: int) -> None:
    checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))), "prctl")


def current_cpu() -> int:
    return checked(_libc.sched_getcpu(), "sched_getcpu")


def borrow_descriptor(pid: int, descriptor: int) -> int:
    """A copy of another process's descriptor."""
    process = os.pidfd_open(pid)
    try:
        return checked(_libc.syscall(_SYS_PIDFD_GETFD, process, descriptor, 0), "pidfd_getfd")
    finally:
        os.close(process)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    checked(_libc.mount(*arguments), f"mount {kind or source} on {target}")


def unmount(target: str) -> None:
    checked(_libc.umount2(os.fsencode(target), _MNT_DETACH), f"unmount {target}")


def make_read_only(target: str, *, recursive: bool) -> None:
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY_NOSUID, 0, 0, 0)
    flags, size = _AT_RECURSIVE * recursive, ctypes.c_size_t(len(attributes))
    result = _libc.syscall(_SYS_MOUNT_SETATTR, _AT_FDCWD, os.fsencode(target), flags, attributes, size)
    checked(result, f"mount_setattr {target}")


def bind_read_only(source: str, target: str) -> None:
    mount(source, target, flags=MS_BIND)
    make_read_only(target, recursive=False)


def cover(folder: str) -> None:
    """Hide what is in `folder`."""
    mount("tmpfs", folder, "tmpfs", MS_INERT | MS_RDONLY)


def pivot_root(new_root: str) -> None:
    """Make `new_root` the root, and let go of the old one."""
    os.chdir(new_root)
    checked(_libc.pivot_root(b".", b"."), "pivot_root")
    unmount(".")
    os.chdir("/")


def limit_capabilities(kept: frozenset[int]) -> None:
    """Programs started from now on hold at most `kept`. This process keeps what it has."""
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in set(range(int(last.read()) + 1)) - kept:
            prctl(PR_CAPBSET_DROP, capability)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
