"""A program that runs on a node for a whole episode, and takes orders from the agent.

It is trusted no more than a command: it has the same capabilities, sees no other process, and can write only to its
node's home. Commands in turn can neither see nor signal it.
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

from netarena_gym.sandbox import linux, seccomp
from netarena_gym.sandbox.jail import common_filter
from netarena_gym.sandbox.root import HOMES

_MIB = 1024 * 1024
_LIMITS = {
    resource.RLIMIT_DATA: 256 * _MIB,
    resource.RLIMIT_STACK: 2 * _MIB,  # Also that of each thread.
    resource.RLIMIT_FSIZE: _MIB,
    resource.RLIMIT_NOFILE: 256,
    resource.RLIMIT_CORE: 0,
}
_A_YEAR_IN_NANOSECONDS = 365 * 24 * 3600 * 10**9
_STAT_BYTES, _THREADS_FIELD = 512, 17
_CPUCLOCK_SCHED = 2


class Daemon:
    """Its `/etc` and `/run` are the folders of those names in its node's home. Its timeouts never wake it.

    Args:
        network: the descriptor of the node's network namespace.
        read_only: more paths that it sees, and the worker's files that appear there.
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
    ) -> None:
        own_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
        linux.unshare(linux.CLONE_NEWPID)
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
                preexec_fn=lambda: _confine(node, network, capabilities, read_only),
            )
        finally:
            linux.setns(own_namespace, linux.CLONE_NEWPID)
            os.close(own_namespace)
        self.pid = self._process.pid
        self._threads = [os.open(f"/proc/{self.pid}/task/{self.pid}/stat", os.O_RDONLY)]

    @property
    def tasks(self) -> int:
        return len(self._threads)

    def exit_status(self) -> int | None:
        """None while it runs; negative for a signal."""
        return self._process.poll()

    def cpu_nanoseconds(self) -> int:
        """Of all its threads. Not after `exit_status()` has told of its end."""
        return time.clock_gettime_ns(~self.pid << 3 | _CPUCLOCK_SCHED)

    def is_asleep(self) -> bool:
        """Whether each of its threads was waiting for something at the moment when it was looked at."""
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
        """Copies, each closed when the next is asked for."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for descriptor in os.listdir(f"/proc/{self.pid}/fd"):
                if os.readlink(f"/proc/{self.pid}/fd/{descriptor}").startswith("socket:"):
                    with socket.socket(fileno=linux.borrow_descriptor(self.pid, int(descriptor))) as borrowed:
                        if (borrowed.family, borrowed.proto) == (socket.AF_INET, socket.IPPROTO_TCP):
                            yield borrowed

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        while self._threads:
            os.close(self._threads.pop())

    def _find_threads(self) -> None:
        while len(self._threads) > 1:
            os.close(self._threads.pop())
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in set(os.listdir(f"/proc/{self.pid}/task")) - {str(self.pid)}:
                self._threads.append(os.open(f"/proc/{self.pid}/task/{thread}/stat", os.O_RDONLY))


def _stat(thread: int) -> list[bytes]:
    return os.pread(thread, _STAT_BYTES, 0).rpartition(b")")[2].split(maxsplit=_THREADS_FIELD + 1)


def _confine(node: str, network: int, capabilities: frozenset[int], read_only: Mapping[str, str]) -> None:
    linux.setns(network, linux.CLONE_NEWNET)
    linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWUTS | linux.CLONE_NEWIPC)
    socket.sethostname(node)
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("500")  # After any command, and before the worker.
    for folder in ("/etc", "/run"):
        linux.mount(f"{HOMES}/{node}{folder}", folder, flags=linux.MS_BIND)
    for inside, source in read_only.items():
        os.close(os.open(inside, os.O_CREAT | os.O_RDONLY))
        linux.bind_read_only(source, inside)
    linux.mount("proc", "/proc", "proc", linux.MS_INERT | linux.MS_RDONLY)
    for folder in (HOMES, "/bin"):
        linux.cover(folder)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    linux.prctl(linux.PR_SET_TIMERSLACK, _A_YEAR_IN_NANOSECONDS)
    linux.limit_capabilities(capabilities)
    rules = common_filter()
    # FRR ends unless it is granted CAP_SYS_ADMIN, which it needs only to switch namespaces. So it is told that it was.
    rules.add(seccomp.fail_with(0), "capset")
    for name in ("fork", "vfork"):
        rules.add(seccomp.fail_with(errno.EPERM), name)
    rules.add(seccomp.fail_with(errno.EPERM), "clone", seccomp.argument_matches(0, linux.CLONE_THREAD, 0))
    rules.load()
    for limit, value in _LIMITS.items():  # Last: until its program starts, it holds all of the worker's descriptors.
        resource.setrlimit(limit, (value, value))
