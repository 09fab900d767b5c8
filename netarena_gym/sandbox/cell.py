"""The confinement of one process that runs untrusted Python: it may compute, import, and use the files it was given."""

import ctypes
import errno
import fcntl
import itertools
import os
import resource
import signal
import struct
from collections.abc import Sequence

from netarena_gym.core.errors import SetupError
from netarena_gym.sandbox import landlock, linux, seccomp

MEMORY_MIB = 1024
FILE_MIB = 16
"""The most that it may write to any one of its files."""

_MIB = 1024 * 1024
_LIMITS = {
    resource.RLIMIT_AS: MEMORY_MIB * _MIB,
    resource.RLIMIT_FSIZE: FILE_MIB * _MIB,
    resource.RLIMIT_STACK: 8 * _MIB,
    resource.RLIMIT_NOFILE: 64,
    resource.RLIMIT_CORE: 0,
}
# Every other call fails. None of these makes a process, thread or socket, or names another process.
_ALLOWED = (
    *("read", "readv", "pread64", "write", "writev", "lseek", "close", "dup", "dup2", "dup3", "getdents64", "getcwd"),
    *("fstat", "stat", "lstat", "newfstatat"),
    *("brk", "mmap", "mremap", "munmap", "mprotect", "futex"),
    *("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "setitimer", "alarm", "restart_syscall"),
    *("gettimeofday", "time", "nanosleep", "sched_yield"),
    *("getpid", "gettid", "getuid", "geteuid", "getgid", "getegid", "getrandom", "exit", "exit_group"),
)
_HARMLESS_FCNTLS = (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC)  # F_SETOWN would signal.
_OPEN_TO_CHANGE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


class Cell:
    """Prepared once, in the process that forks, and entered by each child.

    Args:
        namespaced: whether the worker's own root already hides the host's files. If not, Landlock must.
    """

    def __init__(self, readable: Sequence[str], listable: Sequence[str], namespaced: bool) -> None:
        self._filter = _filter()
        self._files: landlock.Ruleset | None = None
        if namespaced:
            linux.unmount("/proc")
        try:
            self._files = landlock.Ruleset(readable, listable)
        except OSError as error:
            if not namespaced:
                raise SetupError(
                    f"Landlock cannot stand in for them ({error.strerror}): it needs Linux 5.13 or later, with "
                    "landlock in the kernel's lsm= list and allowed by the container's seccomp profile."
                ) from None

    def enter(self, parent: int, kept: Sequence[int]) -> None:
        """Confine this process for good. Of its descriptors, the three standard ones and `kept` stay open."""
        linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
        linux.prctl(linux.PR_SET_DUMPABLE, 0)  # Or a crash would start the host's core-dump handler.
        header, nothing = struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)
        linux.checked(_libc.capset(header, nothing), "capset")
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            raise ProcessLookupError("the fork server has ended")
        if self._files is not None:
            self._files.enforce()
        for lower, upper in itertools.pairwise([2, *sorted(kept), 2**31 - 1]):
            os.closerange(lower + 1, upper)
        for limit, wanted in _LIMITS.items():
            ceiling = resource.getrlimit(limit)[1]
            value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
            resource.setrlimit(limit, (value, value))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, and a flood would go on.
        self._filter.load()


def _filter() -> seccomp.Filter:
    rules = seccomp.Filter(seccomp.fail_with(errno.EPERM))
    for name in _ALLOWED:
        rules.add(seccomp.ALLOW, name)
    for name in ("clock_gettime", "clock_getres", "clock_nanosleep"):  # A negative clock is some process's CPU time.
        rules.add(seccomp.ALLOW, name, seccomp.argument_matches(0, 1 << 31, 0))
    for command in _HARMLESS_FCNTLS:
        rules.add(seccomp.ALLOW, "fcntl", seccomp.argument_matches(1, 0xFFFFFFFF, command))
    for name, flags in [("open", 1), ("openat", 2)]:
        rules.add(seccomp.ALLOW, name, seccomp.argument_matches(flags, _OPEN_TO_CHANGE, 0))
    rules.add(seccomp.fail_with(errno.ENOTTY), "ioctl")  # The one refusal that Python takes in its stride.
    return rules
