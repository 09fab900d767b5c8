"""The jail: the process that starts untrusted commands for a `Shell`.

It is forked from the worker before any task arrives, so it holds no answer. It is PID 1 of a PID namespace of its own,
where commands cannot see or signal it, and they inherit its limits and its system-call filter.
"""

import contextlib
import errno
import os
import resource
import signal
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from netarena_gym.core.errors import SetupError
from netarena_gym.sandbox import linux, seccomp
from netarena_gym.sandbox.channel import Channel
from netarena_gym.sandbox.root import HOMES

NOT_STARTED = -1
"""The exit status of a program whose start was refused."""

_MAX_FILES = 512
_CONTROL = _MAX_FILES + 1  # The worker's channel. No command can have this number, so the filter exempts it.
_MAX_NODES = 256  # Each holds a descriptor. Only Pods, which come and go, can be more.
_SCRATCH = "size=8m,nr_inodes=1024,mode=1777"

_FORBIDDEN = (
    *("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "execveat", "memfd_create"),
    *("bpf", "perf_event_open", "userfaultfd", "syslog"),
    *("keyctl", "add_key", "request_key", "shmget", "msgget", "semget", "mq_open"),
)
# These fail as if the kernel lacked them, so programs fall back to calls whose arguments can be inspected.
_ABSENT = ("clone3", "io_uring_setup", "io_setup", "splice", "sendfile", "copy_file_range", "pwritev", "pwritev2")
_WRITING = ("write", "writev", "pwrite64", "sendto", "sendmsg", "sendmmsg")
_SOCKET_IOCTL_MASK, _SOCKET_IOCTL = 0xFFFFFF00, 0x8900


@dataclass(frozen=True)
class Limits:
    """The capabilities and resources that the commands of one shell may have."""

    capabilities: frozenset[int] = frozenset()
    tasks: int = 48
    """The most processes and threads ("tasks" to the kernel) at once, the worker's own included."""
    daemon_tasks: int = 0
    """The most processes and threads that daemons may add to `tasks`. The kernel counts both together."""
    memory_mib: int = 128
    """The most memory for each process."""
    hold_writes: bool = False
    """Whether writes and socket ioctls are paused for the monitor to inspect, as each program's start is."""


def run_jail(connection: socket.socket, limits: Limits) -> NoReturn:
    """Confine this process, send the worker the seccomp listener, and run the worker's commands until it ends.

    The caller must be a freshly forked PID 1. A failure is sent to the worker as a string.
    """
    try:
        if os.getpid() != 1:
            raise RuntimeError("the jail kills all that it can see, so it needs a PID namespace of its own")
        os.dup2(connection.fileno(), _CONTROL, inheritable=False)
        for inherited in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, _CONTROL}:
            with contextlib.suppress(OSError):  # The descriptor that listed the folder is closed already.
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
    """Take on the limits and the filter that commands will inherit, and return the filter's listener."""
    os.setsid()  # `kill 0` reaches a whole process group, even across PID namespaces.
    linux.unshare(linux.NODE_NAMESPACES)
    Path("/proc/self/oom_score_adj").write_text("1000")  # If memory runs out, the largest command is killed first.
    linux.mount("proc", "/proc", "proc", linux.MS_INERT, "hidepid=ptraceable")
    # Only a node's own sysctls are writable. In particular /proc/self/mem is not, so commands cannot inject code.
    linux.mount("/proc/sys/net", "/proc/sys/net", flags=linux.MS_BIND)
    linux.make_read_only("/proc", recursive=False)
    for limit, value in [
        (resource.RLIMIT_NPROC, limits.tasks + limits.daemon_tasks),
        (resource.RLIMIT_DATA, limits.memory_mib * linux.MIB),
        (resource.RLIMIT_STACK, 8 * linux.MIB),
        (resource.RLIMIT_NOFILE, _MAX_FILES),
        (resource.RLIMIT_CORE, 0),
    ]:
        resource.setrlimit(limit, (value, value))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # With no handler, PID 1 cannot be signalled by its commands.
    linux.limit_capabilities(limits.capabilities)
    return _filter(limits.hold_writes).load()


def common_filter() -> seccomp.Filter:
    """Return a seccomp filter that forbids what neither a command nor a daemon may do."""
    rules = seccomp.Filter(seccomp.ALLOW)
    rules.add(seccomp.fail_with(errno.EPERM), *_FORBIDDEN)
    # A user namespace is the one kind that needs no capability, and it would bring new capabilities.
    new_user = seccomp.argument_matches(0, linux.CLONE_NEWUSER, linux.CLONE_NEWUSER)
    rules.add(seccomp.fail_with(errno.EPERM), "unshare", "clone", when=[new_user])
    vsock = seccomp.argument_matches(0, 0xFF, socket.AF_VSOCK)
    rules.add(seccomp.fail_with(errno.EAFNOSUPPORT), "socket", when=[vsock])
    rules.add(seccomp.fail_with(errno.ENOSYS), *_ABSENT)
    return rules


def _filter(hold_writes: bool) -> seccomp.Filter:
    """Return the commands' filter, which also pauses program starts, and perhaps writes, for the worker to inspect."""
    rules = common_filter()
    rules.add(seccomp.HOLD, "execve")
    rules.add(seccomp.fail_with(0), "setgroups")  # tcpdump ends if it cannot, and the sandbox has only one group.
    if hold_writes:
        rules.add(seccomp.HOLD, *_WRITING, when=[seccomp.argument_is_not(0, _CONTROL)])
        rules.add(seccomp.HOLD, "connect")
        rules.add(seccomp.HOLD, "ioctl", when=[seccomp.argument_matches(1, _SOCKET_IOCTL_MASK, _SOCKET_IOCTL)])
    return rules


class _Jail:
    """The jail's request loop. It keeps a mount namespace for each node, which holds that node's files."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._bare_mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self._bare_network = os.open("/proc/self/ns/net", os.O_RDONLY)
        self._etc: Mapping[str, Any] = {}
        self._node_mounts: dict[str, int] = {}

    def serve(self) -> None:
        """Answer the worker's requests for ever. Each either resets the nodes or runs one script on a node."""
        while True:
            request = self._channel.receive()
            if "files" in request:
                self._reset(request)
                continue
            _, (network, *descriptors), _, _ = socket.recv_fds(self._channel.socket, 1, 1 + len(request["streams"]))
            self._enter(request["node"], network, request["own"])
            os.close(network)
            streams = dict(zip(descriptors, request["streams"], strict=True))
            self._channel.send(_run(request["command"], request["environment"], streams))
            linux.setns(self._bare_network, linux.CLONE_NEWNET)

    def _reset(self, etc: Mapping[str, Any]) -> None:
        """Drop every node's mount namespace. `etc` has the arguments of `Shell.reset()`, for the next ones."""
        self._etc = etc
        linux.setns(self._bare_mounts, linux.CLONE_NEWNS)
        while self._node_mounts:
            os.close(self._node_mounts.popitem()[1])

    def _enter(self, node: str, network: int, own: Mapping[str, str]) -> None:
        """Move into a node's network and mount namespaces. The mount namespace is made on the first visit."""
        linux.setns(network, linux.CLONE_NEWNET)
        socket.sethostname(node[:63])
        linux.setns(self._node_mounts.get(node, self._bare_mounts), linux.CLONE_NEWNS)
        if node not in self._node_mounts:
            linux.unshare(linux.CLONE_NEWNS)
            self._mount_node_files(node, own)
            if len(self._node_mounts) >= _MAX_NODES:
                os.close(self._node_mounts.pop(next(iter(self._node_mounts))))
            self._node_mounts[node] = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        os.chdir("/tmp")

    def _mount_node_files(self, node: str, own: Mapping[str, str]) -> None:
        """Give a node its own `/sys`, `/tmp`, `/run` and `/etc`, and a read-only view of its daemons' sockets."""
        linux.mount("sysfs", "/sys", "sysfs", linux.MS_INERT | linux.MS_RDONLY)
        for folder in ("/tmp", "/run", "/etc"):
            linux.mount("tmpfs", folder, "tmpfs", linux.MS_INERT, _SCRATCH)
        for path, text in {**self._etc["files"], **self._etc["own"].get(node, {}), **own}.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            Path(path).write_text(text)
            os.utime(path, (0, 0))  # So that a command's write can be told by the time.
        if node not in self._etc["writable"]:
            linux.make_read_only("/etc", recursive=False)
        if os.path.isdir(daemon_run := f"{HOMES}/{node}/run"):
            for name in (name for name in os.listdir(daemon_run) if os.path.isdir(f"{daemon_run}/{name}")):
                os.mkdir(f"/run/{name}")
                linux.bind_read_only(f"{daemon_run}/{name}", f"/run/{name}")
        if os.listdir(HOMES):
            linux.cover(HOMES)


def _run(command: Sequence[str], environment: Mapping[str, str], streams: Mapping[int, int]) -> int:
    """Run a program, end whatever it left running, and return its exit status. `streams` renumbers descriptors."""
    for descriptor in streams:
        os.set_inheritable(descriptor, False)
    try:
        started = os.posix_spawn(
            f"/bin/{command[0]}",
            list(command),
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, *stream) for stream in streams.items()],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError:
        if command[0] == "bash":
            raise
        return NOT_STARTED
    finally:
        for descriptor in streams:
            os.close(descriptor)
    ended = status = 0
    while ended != started:
        ended, status = os.wait()
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(-1, signal.SIGKILL)  # Everything in the jail's PID namespace but itself.
        while True:
            os.wait()
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code
