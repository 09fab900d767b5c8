"""The process that starts untrusted commands.

It is forked from the worker before any task arrives, so it holds no answer. It is PID 1 of a PID namespace of its
own, where commands cannot see or signal it, and they inherit its limits and its system-call filter.
"""

import contextlib
import errno
import os
import resource
import signal
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

from netarena_gym.core.errors import SetupError
from netarena_gym.sandbox import linux, seccomp
from netarena_gym.sandbox.channel import Channel
from netarena_gym.sandbox.root import HOMES

_MIB = 1024 * 1024
_MAX_FILES = 512
_CONTROL = _MAX_FILES + 1  # Beyond the reach of commands, so the filter can leave it alone.
_SCRATCH = "size=8m,nr_inodes=1024,mode=1777"

_FORBIDDEN = (
    *("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "execveat", "memfd_create"),
    *("bpf", "perf_event_open", "userfaultfd", "syslog"),
    *("keyctl", "add_key", "request_key", "shmget", "msgget", "semget", "mq_open"),
)
# Programs fall back from these to calls that the filter can read.
_ABSENT = ("clone3", "io_uring_setup", "io_setup", "splice", "sendfile", "copy_file_range", "pwritev", "pwritev2")
_WRITING = ("write", "writev", "pwrite64", "sendto", "sendmsg", "sendmmsg")
_SOCKET_IOCTL_MASK, _SOCKET_IOCTL = 0xFFFFFF00, 0x8900


@dataclass(frozen=True)
class Limits:
    """What the commands of one shell may have."""

    capabilities: frozenset[int] = frozenset()
    tasks: int = 48
    """Processes and threads at once, the worker's own included."""
    daemon_tasks: int = 0
    """The most that daemons add to those: the kernel counts them together."""
    memory_mib: int = 128
    """For each process."""
    hold_writes: bool = False
    """Whether the monitor sees writes and socket ioctls, as well as each program's start."""


def run_jail(connection: socket.socket, limits: Limits) -> NoReturn:
    """Call this in a freshly forked PID 1."""
    try:
        if os.getpid() != 1:
            raise RuntimeError("the jail kills all that it can see, so it needs a PID namespace of its own")
        os.dup2(connection.fileno(), _CONTROL, inheritable=False)
        for inherited in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, _CONTROL}:
            with contextlib.suppress(OSError):  # The listing's own.
                os.close(inherited)
        channel = Channel(socket.socket(fileno=_CONTROL))
        try:
            listener = _confine(limits)
        except (OSError, SetupError) as error:
            channel.send(str(error))
        else:
            channel.send(None)
            socket.send_fds(channel.socket, [b"."], [listener])
            os.close(listener)
            try:
                _Jail(channel).serve()
            except Exception as error:
                channel.send(repr(error))
    finally:
        os._exit(1)


def _confine(limits: Limits) -> int:
    linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWUTS | linux.CLONE_NEWIPC)
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # If memory runs out, the kernel takes the largest command first.
    linux.mount("proc", "/proc", "proc", linux.MS_INERT, "hidepid=ptraceable")
    # Only a node's own sysctls are writable. In particular /proc/self/mem is not, so commands cannot inject code.
    linux.mount("/proc/sys/net", "/proc/sys/net", flags=linux.MS_BIND)
    linux.make_read_only("/proc", recursive=False)
    for limit, value in [
        (resource.RLIMIT_NPROC, limits.tasks + limits.daemon_tasks),
        (resource.RLIMIT_DATA, limits.memory_mib * _MIB),
        (resource.RLIMIT_STACK, 8 * _MIB),
        (resource.RLIMIT_NOFILE, _MAX_FILES),
        (resource.RLIMIT_CORE, 0),
    ]:
        resource.setrlimit(limit, (value, value))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # PID 1 gets only those signals from inside that it handles.
    linux.limit_capabilities(limits.capabilities)
    return _filter(limits.hold_writes).load()


def common_filter() -> seccomp.Filter:
    """What neither a command nor a daemon may do."""
    rules = seccomp.Filter(seccomp.ALLOW)
    for name in _FORBIDDEN:
        rules.add(seccomp.fail_with(errno.EPERM), name)
    # A user namespace is the one kind that needs no capability, and it would bring new ones.
    for name in ("unshare", "clone"):
        new_user = seccomp.argument_matches(0, linux.CLONE_NEWUSER, linux.CLONE_NEWUSER)
        rules.add(seccomp.fail_with(errno.EPERM), name, new_user)
    rules.add(seccomp.fail_with(errno.EAFNOSUPPORT), "socket", seccomp.argument_matches(0, 0xFF, socket.AF_VSOCK))
    for name in _ABSENT:
        rules.add(seccomp.fail_with(errno.ENOSYS), name)
    return rules


def _filter(hold_writes: bool) -> seccomp.Filter:
    rules = common_filter()
    rules.add(seccomp.HOLD, "execve")
    if hold_writes:
        for name in _WRITING:
            rules.add(seccomp.HOLD, name, seccomp.argument_is_not(0, _CONTROL))
        rules.add(seccomp.HOLD, "ioctl", seccomp.argument_matches(1, _SOCKET_IOCTL_MASK, _SOCKET_IOCTL))
    return rules


class _Jail:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._bare_mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self._bare_network = os.open("/proc/self/ns/net", os.O_RDONLY)
        self._files: Mapping[str, str] = {}
        self._node_mounts: dict[str, int] = {}

    def serve(self) -> None:
        while True:
            request = self._channel.receive()
            if "files" in request:
                self._reset(request["files"])
                continue
            _, (network, output), _, _ = socket.recv_fds(self._channel.socket, 1, 2)
            os.set_inheritable(output, False)
            self._enter(request["node"], network)
            os.close(network)
            self._channel.send(_run(request["script"], request["environment"], output))
            linux.setns(self._bare_network, linux.CLONE_NEWNET)

    def _reset(self, files: Mapping[str, str]) -> None:
        self._files = files
        linux.setns(self._bare_mounts, linux.CLONE_NEWNS)
        while self._node_mounts:
            os.close(self._node_mounts.popitem()[1])

    def _enter(self, node: str, network: int) -> None:
        linux.setns(network, linux.CLONE_NEWNET)
        socket.sethostname(node)
        linux.setns(self._node_mounts.get(node, self._bare_mounts), linux.CLONE_NEWNS)
        if node not in self._node_mounts:
            linux.unshare(linux.CLONE_NEWNS)
            self._furnish(node)
            self._node_mounts[node] = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        os.chdir("/tmp")

    def _furnish(self, node: str) -> None:
        linux.mount("sysfs", "/sys", "sysfs", linux.MS_INERT | linux.MS_RDONLY)
        for folder in ("/tmp", "/run", "/etc"):
            linux.mount("tmpfs", folder, "tmpfs", linux.MS_INERT, _SCRATCH)
        for path, text in self._files.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w") as file:
                file.write(text)
        linux.make_read_only("/etc", recursive=False)
        if os.path.isdir(shown := f"{HOMES}/{node}/run"):
            for name in (name for name in os.listdir(shown) if os.path.isdir(f"{shown}/{name}")):
                os.mkdir(f"/run/{name}")
                linux.bind_read_only(f"{shown}/{name}", f"/run/{name}")
        if os.listdir(HOMES):
            linux.cover(HOMES)


def _run(script: str, environment: Mapping[str, str], output: int) -> int:
    """Run the script, end whatever it left running, and return its exit status."""
    streams = [(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
    shell = os.posix_spawn(
        "/bin/bash",
        ["bash", "-c", "--", script],
        environment,
        file_actions=streams,
        setsid=True,  # `kill 0` reaches a whole process group, even across PID namespaces.
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )
    os.close(output)
    ended = status = 0
    while ended != shell:
        ended, status = os.wait()
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(-1, signal.SIGKILL)  # Everything in the jail's PID namespace but itself.
        while True:
            os.wait()
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code
