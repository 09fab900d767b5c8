"""The Linux system calls that Python 3.11 or conda's Pythons do not wrap. Each raises `OSError` if it fails."""

import ctypes
import os
import struct
from pathlib import Path
from typing import Any

MIB = 2**20

CLONE_THREAD = 0x00010000
CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
NODE_NAMESPACES = CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC
"""What gives the programs of a node their own mounts, host name and IPC."""
WORKER_NAMESPACES = NODE_NAMESPACES | CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWCGROUP

MS_RDONLY = 0x1
MS_NOSUID = 0x2
MS_NODEV = 0x4
MS_NOEXEC = 0x8
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MS_INERT = MS_NOSUID | MS_NODEV | MS_NOEXEC
"""Mount flags under which nothing can be run, be opened as a device, or gain privileges."""

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_CAPBSET_DROP = 24
PR_SET_TIMERSLACK = 29
PR_SET_NO_NEW_PRIVS = 38

CAP_NET_BIND_SERVICE = 10
CAP_NET_ADMIN = 12
CAP_NET_RAW = 13

_CAPABILITY_VERSION_3 = 0x20080522
_MNT_DETACH = 2
_AT_FDCWD = -100
_AT_RECURSIVE = 0x8000
_MOUNT_ATTR_RDONLY_NOSUID = 0x3
_MFD_CLOEXEC = 1
# The same on every architecture.
_SYS_PIDFD_SEND_SIGNAL, _SYS_PIDFD_OPEN, _SYS_CLOSE_RANGE = 424, 434, 436
_SYS_PIDFD_GETFD, _SYS_MOUNT_SETATTR = 438, 442

# Other systems import this too: to generate tasks for a remote server, or to get the error that they are not Linux.
_libc: Any = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None


def checked(result: int, what: str) -> int:
    """Return a C call's result, or raise the `OSError` behind its -1. `what` names the call in the message."""
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")
    return result


def syscall(what: str, number: int, *arguments: int | bytes) -> int:
    """Make a system call by its number, for those that the C library may not wrap. `what` names it in an error."""
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in (number, *arguments)]
    return checked(_libc.syscall(*words), what)


def unshare(flags: int) -> None:
    """Move this process into new namespaces, of the kinds in the `CLONE_NEW*` flags."""
    checked(_libc.unshare(flags), "unshare")


def setns(namespace: int, kind: int) -> None:
    """Move this thread into the namespace that the file descriptor `namespace` refers to."""
    checked(_libc.setns(namespace, kind), "setns")


def prctl(option: int, value: int) -> None:
    """Set one of this process's `PR_*` options."""
    checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))), "prctl")


def current_cpu() -> int:
    """Return the number of the CPU that this thread is running on."""
    return checked(_libc.sched_getcpu(), "sched_getcpu")


def close_range(first: int, last: int) -> None:
    """Close the descriptors from `first` to `last`. In conda's Pythons, `os.closerange` tries each number in turn."""
    if first <= last:
        syscall("close_range", _SYS_CLOSE_RANGE, first, last, 0)


def memfd_create(name: str) -> int:
    """Return the descriptor of a new file that lives in memory and has no path."""
    return checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC), "memfd_create")


def pidfd_open(pid: int) -> int:
    """Return a descriptor of a process, which becomes readable when that ends."""
    return syscall("pidfd_open", _SYS_PIDFD_OPEN, pid, 0)


def pidfd_send_signal(process: int, signal: int) -> None:
    """Send a signal to the process of a descriptor from `pidfd_open()`."""
    syscall("pidfd_send_signal", _SYS_PIDFD_SEND_SIGNAL, process, signal, 0, 0)


def borrow_descriptor(pid: int, descriptor: int) -> int:
    """Return a duplicate of a file descriptor of another process, or of one of its threads. The caller closes it."""
    try:
        process = pidfd_open(pid)
    except OSError:  # It takes only the first thread of a process.
        process = pidfd_open(int(Path(f"/proc/{pid}/status").read_bytes().partition(b"\nTgid:")[2].split()[0]))
    try:
        return syscall("pidfd_getfd", _SYS_PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    """Mount `source` on `target`. `kind` is the file system's type, which a bind mount does not need."""
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    checked(_libc.mount(*arguments), f"mount {kind or source} on {target}")


def unmount(target: str) -> None:
    """Detach a mount at once, even if it is in use."""
    checked(_libc.umount2(os.fsencode(target), _MNT_DETACH), f"unmount {target}")


def make_read_only(target: str, *, recursive: bool) -> None:
    """Make the mount at `target` read-only and nosuid, and with `recursive`, every mount beneath it too."""
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY_NOSUID, 0, 0, 0)
    flags, path = _AT_RECURSIVE if recursive else 0, os.fsencode(target)
    syscall(f"mount_setattr {target}", _SYS_MOUNT_SETATTR, _AT_FDCWD, path, flags, attributes, len(attributes))


def bind_read_only(source: str, target: str) -> None:
    """Make the file or folder `source` appear at `target`, read-only."""
    mount(source, target, flags=MS_BIND)
    make_read_only(target, recursive=False)


def cover(folder: str) -> None:
    """Hide what is in `folder`, by mounting an empty file system over it."""
    mount("tmpfs", folder, "tmpfs", MS_INERT | MS_RDONLY)


def pivot_root(new_root: str) -> None:
    """Make `new_root` the root, and let go of the old one."""
    os.chdir(new_root)
    checked(_libc.pivot_root(b".", b"."), "pivot_root")
    unmount(".")
    os.chdir("/")


def drop_capabilities() -> None:
    """Give up every capability of this process."""
    checked(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)), "capset")


def limit_capabilities(kept: frozenset[int]) -> None:
    """Allow the programs that this process starts at most the capabilities `kept`. It keeps its own."""
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in set(range(int(last.read()) + 1)) - kept:
            prctl(PR_CAPBSET_DROP, capability)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
