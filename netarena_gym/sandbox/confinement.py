"""The confinement of a process that runs untrusted Python: it may compute, import, and use the files it was given."""

import errno
import fcntl
import itertools
import os
import resource
import signal
from collections.abc import Sequence

from netarena_gym.core.errors import SetupError
from netarena_gym.sandbox import landlock, linux, seccomp

MEMORY_MIB = 1024
"""The most address space that the process may use."""
FILE_MIB = 16
"""The most that the process may write to any one of its files."""

_LIMITS = {
    resource.RLIMIT_AS: MEMORY_MIB * linux.MIB,
    resource.RLIMIT_FSIZE: FILE_MIB * linux.MIB,
    resource.RLIMIT_STACK: 8 * linux.MIB,
    resource.RLIMIT_NOFILE: 64,
    resource.RLIMIT_CORE: 0,
}
# Every other call fails. None of these makes a process, thread or socket, or names another process.
_ALLOWED = (
    *("read", "readv", "pread64", "write", "writev", "lseek", "close", "dup", "dup2", "dup3", "getdents64", "getcwd"),
    *("fstat", "stat", "lstat", "newfstatat"),
    *("brk", "mmap", "mremap", "munmap", "mprotect", "futex"),
    *("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "setitimer", "alarm", "restart_syscall"),
    *("gettimeofday", "time", "nanosleep"),  # Not sched_yield: a loop of it would look like a starved process.
    *("getpid", "gettid", "getuid", "geteuid", "getgid", "getegid", "getrandom", "exit", "exit_group"),
)
_HARMLESS_FCNTLS = (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC)  # F_SETOWN sends signals.
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Confinement:
    """The seccomp filter, Landlock rules and resource limits of a process that runs untrusted Python.

    It is prepared once, in the fork server, and entered by each child.

    Args:
        readable: the files and folders that the child may read.
        listable: the folders that it may only list.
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
        """Confine this process for good, and make it die with the process `parent`.

        Of its file descriptors, only the three standard ones and `kept` stay open.
        """
        linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
        linux.prctl(linux.PR_SET_DUMPABLE, 0)  # Or a crash would start the host's core-dump handler.
        linux.drop_capabilities()
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            raise ProcessLookupError("the fork server has ended")
        if self._files is not None:
            self._files.enforce()
        for lower, upper in itertools.pairwise([2, *sorted(kept), 2**31 - 1]):
            linux.close_range(lower + 1, upper - 1)
        for limit, wanted in _LIMITS.items():
            ceiling = resource.getrlimit(limit)[1]
            value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
            resource.setrlimit(limit, (value, value))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, so endless output would not be stopped.
        self._filter.load()


def _filter() -> seccomp.Filter:
    """Return a seccomp filter that fails every system call but those which plain computation needs."""
    rules = seccomp.Filter(seccomp.fail_with(errno.EPERM))
    rules.add(seccomp.ALLOW, *_ALLOWED)
    own_clock = seccomp.argument_matches(0, 1 << 31, 0)  # A negative clock ID names some process's CPU time.
    rules.add(seccomp.ALLOW, "clock_gettime", "clock_getres", "clock_nanosleep", when=[own_clock])
    for command in _HARMLESS_FCNTLS:
        rules.add(seccomp.ALLOW, "fcntl", when=[seccomp.argument_matches(1, 0xFFFFFFFF, command)])
    for name, flags in [("open", 1), ("openat", 2)]:
        rules.add(seccomp.ALLOW, name, when=[seccomp.argument_matches(flags, _WRITE_FLAGS, 0)])
    rules.add(seccomp.fail_with(errno.ENOTTY), "ioctl")  # Python takes this error to mean "not a terminal".
    return rules
