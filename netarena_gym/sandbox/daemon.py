"""Running a daemon, such as FRR's `bgpd`, on a node for a whole episode.

The agent configures it, so it is trusted no more than a command: it has the same capabilities, sees no other process,
and can write only to its node's home folder. Commands in turn can neither see nor signal it.
"""

import contextlib
import errno
import os
import resource
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from netarena_gym.sandbox import linux, seccomp
from netarena_gym.sandbox.jail import common_filter
from netarena_gym.sandbox.root import HOMES

_LIMITS = {
    resource.RLIMIT_DATA: 256 * linux.MIB,
    resource.RLIMIT_STACK: 2 * linux.MIB,  # This is also the size of each thread's stack.
    resource.RLIMIT_FSIZE: linux.MIB,
    resource.RLIMIT_NOFILE: 256,
    resource.RLIMIT_CORE: 0,
}
_A_YEAR_IN_NANOSECONDS = 365 * 24 * 3600 * 10**9
_STAT_BYTES, _THREADS_FIELD = 512, 17
_CPUCLOCK_SCHED = 2


class Daemon:
    """A confined daemon process, with the means to tell whether it is busy.

    Its `/etc` and `/run` are the folders of those names in its node's home, under `HOMES`. Unless it `has_timers`,
    its timer slack is a year, so the timeouts of its waits never wake it.

    Args:
        command: the program and its arguments.
        node: the node's name, which becomes the host name.
        network: the file descriptor of the node's network namespace.
        capabilities: the Linux capabilities that it keeps.
        environment: its environment variables.
        read_only: further files that it sees, from each one's path for the daemon to its path in the worker.
        output: the file descriptor for what it prints.
        has_timers: whether its timeouts run by the real clock.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        node: str,
        network: int,
        capabilities: frozenset[int],
        environment: Mapping[str, str],
        read_only: Mapping[str, str],
        output: int = subprocess.DEVNULL,
        has_timers: bool = False,
    ) -> None:
        own_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
        linux.unshare(linux.CLONE_NEWPID)
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
                preexec_fn=lambda: _confine(node, network, capabilities, read_only, has_timers),
            )
        finally:
            linux.setns(own_namespace, linux.CLONE_NEWPID)
            os.close(own_namespace)
        self.pid = self._process.pid
        self._threads = [os.open(f"/proc/{self.pid}/task/{self.pid}/stat", os.O_RDONLY)]

    @property
    def tasks(self) -> int:
        """The number of its threads ("tasks" to the kernel), as `is_asleep()` last found them."""
        return len(self._threads)

    def exit_status(self) -> int | None:
        """Return its exit code, which is negative for a signal, or None while it runs."""
        return self._process.poll()

    def cpu_nanoseconds(self) -> int:
        """Return the CPU time of all its threads. This fails once `exit_status()` has reported its end."""
        return time.clock_gettime_ns(~self.pid << 3 | _CPUCLOCK_SCHED)

    def is_asleep(self) -> bool:
        """Return whether each of its threads was waiting for something at the moment when it was checked.

        If its threads have changed, they are listed again and the answer is False.
        """
        try:
            first = _stat(self._threads[0])
            if first[0] != b"S":
                return False
            if int(first[_THREADS_FIELD]) == len(self._threads):
                return all(_stat(thread)[0] == b"S" for thread in self._threads[1:])
        except ProcessLookupError:
            pass
        self._find_threads()
        return False

    def tcp_sockets(self) -> Iterator[socket.socket]:
        """Yield a duplicate of each of its IPv4 TCP sockets. Each is closed when the next is asked for."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for descriptor in os.listdir(f"/proc/{self.pid}/fd"):
                if os.readlink(f"/proc/{self.pid}/fd/{descriptor}").startswith("socket:"):
                    with socket.socket(fileno=linux.borrow_descriptor(self.pid, int(descriptor))) as borrowed:
                        if (borrowed.family, borrowed.proto) == (socket.AF_INET, socket.IPPROTO_TCP):
                            yield borrowed

    def kill(self) -> None:
        """Send it SIGKILL, without waiting for it to end."""
        self._process.kill()

    def close(self) -> None:
        """Kill it, wait for it to end, and release its file descriptors."""
        self.kill()
        self._process.wait()
        while self._threads:
            os.close(self._threads.pop())

    def _find_threads(self) -> None:
        """Open the `stat` file of each thread that it has at present. The main thread's stays open."""
        while len(self._threads) > 1:
            os.close(self._threads.pop())
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in set(os.listdir(f"/proc/{self.pid}/task")) - {str(self.pid)}:
                self._threads.append(os.open(f"/proc/{self.pid}/task/{thread}/stat", os.O_RDONLY))


def _stat(thread: int) -> list[bytes]:
    """Return the fields of a thread's open `stat` file, starting with its state."""
    return os.pread(thread, _STAT_BYTES, 0).rpartition(b")")[2].split(maxsplit=_THREADS_FIELD + 1)


def _confine(
    node: str, network: int, capabilities: frozenset[int], read_only: Mapping[str, str], has_timers: bool
) -> None:
    """Confine the daemon's process. This runs between the fork and the start of its program."""
    linux.setns(network, linux.CLONE_NEWNET)
    linux.unshare(linux.NODE_NAMESPACES)
    socket.sethostname(node)
    # If memory runs out, a daemon is killed after any command, and before the worker.
    Path("/proc/self/oom_score_adj").write_text("500")
    for folder in ("/etc", "/run"):
        linux.mount(f"{HOMES}/{node}{folder}", folder, flags=linux.MS_BIND)
    for inside, source in read_only.items():
        os.close(os.open(inside, os.O_CREAT | os.O_RDONLY))
        linux.bind_read_only(source, inside)
    linux.mount("proc", "/proc", "proc", linux.MS_INERT | linux.MS_RDONLY)
    for folder in (HOMES, "/bin"):
        linux.cover(folder)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    if not has_timers:
        linux.prctl(linux.PR_SET_TIMERSLACK, _A_YEAR_IN_NANOSECONDS)
    linux.limit_capabilities(capabilities)
    rules = common_filter()
    # FRR exits unless it gets CAP_SYS_ADMIN, which it needs only to switch namespaces. So capset pretends to succeed.
    rules.add(seccomp.fail_with(0), "capset")
    rules.add(seccomp.fail_with(errno.EPERM), "fork", "vfork")
    rules.add(seccomp.fail_with(errno.EPERM), "clone", when=[seccomp.argument_matches(0, linux.CLONE_THREAD, 0)])
    rules.load()
    # Limits come last: until its program starts, this process holds all of the worker's descriptors.
    for limit, value in _LIMITS.items():
        resource.setrlimit(limit, (value, value))
