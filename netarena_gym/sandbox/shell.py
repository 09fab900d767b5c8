"""A real bash for untrusted commands, used from inside a worker."""

import contextlib
import errno
import os
import re
import resource
import select
import signal
import socket
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.core.limits import ACTION_SECONDS, OUTPUT_CHARACTERS
from netarena_gym.core.text import clip, printable
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.channel import Channel
from netarena_gym.sandbox.jail import NOT_STARTED, Limits, run_jail
from netarena_gym.sandbox.monitor import HaltError, RefusedError, SyscallMonitor
from netarena_gym.sandbox.processes import ProcessTable
from netarena_gym.sandbox.seccomp import Call, Listener
from netarena_gym.sandbox.stopwatch import Stopwatch
from netarena_gym.sandbox.toolbox import BASE_FILES, LAUNCHERS, TEXT_TOOLS

MAX_OUTPUT_BYTES = 16 * 1024 * 1024
"""A command is stopped once it has written more."""

_ENVIRONMENT = {"PATH": "/bin", "HOME": "/tmp", "USER": "root", "LC_ALL": "C", "TERM": "dumb"}
_KEPT_BYTES = 4 * OUTPUT_CHARACTERS
_READ_BYTES = 64 * 1024
_MAX_NOTES = 4
_PLAIN_WORDS = re.compile(r"[a-z][a-z0-9-]*( +[\w./:=,@%+-]+)* *", re.ASCII)


class Result(NamedTuple):
    """The result of one command line."""

    output: str
    """Standard output and error as they interleaved, cut to the limit, with the exit status unless it is 0."""
    seconds: float
    """Its own time, without grading or stalls of the host."""
    failed: bool
    """Whether its exit status was not 0, or it was refused or stopped."""
    status: int
    raw: bytes
    """The output as it was written, without the middle of a long one."""
    notes: tuple[str, ...]
    """What was refused or stopped, and why."""


class Shell:
    """Runs untrusted command lines on nodes, through a jail process that it forks.

    Create it before the worker learns any task, since the fork keeps a copy of all that the worker knew.

    Args:
        limits: the capabilities and resources that its commands may have.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.daemon_tasks = 0
        """How many processes and threads the daemons have at present."""
        ours, theirs = socket.socketpair()
        own_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
        linux.unshare(linux.CLONE_NEWPID)
        self._jail = os.fork()
        if not self._jail:
            run_jail(theirs, limits)
        linux.setns(own_namespace, linux.CLONE_NEWPID)
        os.close(own_namespace)
        theirs.close()
        self._channel = Channel(ours)
        if problem := self._channel.receive():
            raise SetupError(f"The sandbox cannot confine commands on this host: {problem}")
        _, (listener,), _, _ = socket.recv_fds(ours, 1, 1)
        os.set_inheritable(listener, False)
        self._listener = Listener(listener)
        self._processes = ProcessTable()
        self.reset({})

    def reset(
        self, files: Mapping[str, str], own: Mapping[str, Mapping[str, str]] | None = None, writable: Sequence[str] = ()
    ) -> None:
        """Forget every node's `/tmp`, `/run` and `/etc`.

        Args:
            files: the texts that every node has, by their paths under `/etc`.
            own: further such files of single nodes.
            writable: the nodes whose commands may change their `/etc`.
        """
        self._channel.send({"files": {**BASE_FILES, **files}, "own": own or {}, "writable": writable})

    def open_etc(self) -> int:
        """Open the `/etc` of the node that runs a command, or ran the last one, and return its file descriptor."""
        return os.open(f"/proc/{self._jail}/root/etc", os.O_RDONLY | os.O_DIRECTORY)

    def run(
        self,
        script: str,
        *,
        node: str,
        network: int,
        seconds: float,
        monitor: SyscallMonitor,
        environment: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
        files: Mapping[str, str] | None = None,
        streams: Mapping[int, int] | None = None,
        may_skip_bash: bool = False,
    ) -> Result:
        """Run `script` in bash on `node`, and end every process that it leaves behind.

        Args:
            script: the command line.
            node: the node's name.
            network: the file descriptor of the node's network namespace.
            seconds: the limit on its own time, as a `Stopwatch` measures it.
            monitor: what counts and checks the command's held system calls.
            environment: variables to add to the few fixed ones.
            arguments: the script's `$1` and so on.
            files: the node's own texts under `/etc`, if `reset()` did not know the node.
            streams: file descriptors to use for standard input (0) or standard error (2).
            may_skip_bash: whether a line that only starts one tool may do so without bash, which takes half the time.
        """
        streams, variables = streams or {}, {**_ENVIRONMENT, **(environment or {})}
        request = {"node": node, "own": files or {}, "environment": variables, "streams": [1, 2, *streams]}
        if may_skip_bash and (words := _words_of_one_tool(script)):
            result = self._start({**request, "command": words}, network, streams, seconds, monitor)
            if result.status != NOT_STARTED:  # If the monitor has refused it, bash is to word that.
                return result
        words = ["bash", "-c", "--", script, *(["sh", *arguments] if arguments else [])]
        return self._start({**request, "command": words}, network, streams, seconds, monitor)

    def _start(
        self,
        request: Mapping[str, Any],
        network: int,
        streams: Mapping[int, int],
        seconds: float,
        monitor: SyscallMonitor,
    ) -> Result:
        """Have the jail start a request's command, and follow it to its end."""
        tasks = self._limits.tasks + min(self.daemon_tasks, self._limits.daemon_tasks)
        reading, writing = os.pipe()
        try:
            self._channel.send(request)
            socket.send_fds(self._channel.socket, [b"."], [network, writing, writing, *streams.values()])
            os.close(writing)
            command = _RunningCommand(self._jail, self._channel, self._listener, reading, monitor)
            command.is_in_bash = request["command"][0] == "bash"
            return command.follow(seconds, tasks, self._processes)
        except (EOFError, BrokenPipeError, ConnectionResetError):
            raise EmulatorError("the sandbox's shell has died; call reset()") from None
        finally:
            os.close(reading)


def _words_of_one_tool(script: str) -> list[str]:
    """Return a line's words if bash would only start a tool with them, or else none.

    The text tools are left to bash, which has some of them built in.
    """
    words = script.split() if _PLAIN_WORDS.fullmatch(script) else []
    is_tool = words and words[0] not in TEXT_TOOLS | LAUNCHERS and os.path.isfile(f"/bin/{words[0]}")
    return words if is_tool else []


class _RunningCommand:
    """One command line, from its start until the jail reports that all of it has ended.

    Args:
        jail: the jail's process ID.
        channel: the connection to the jail, on which the exit status arrives.
        listener: the source of the command's held system calls.
        pipe: the file descriptor from which its output is read.
        monitor: what counts and checks those calls.
    """

    def __init__(self, jail: int, channel: Channel, listener: Listener, pipe: int, monitor: SyscallMonitor) -> None:
        self._jail, self._channel, self._listener, self._pipe = jail, channel, listener, pipe
        self._monitor = monitor
        self.is_in_bash = True
        self._first = 0
        """The ID of the process that the jail has started: bash, or the one tool."""
        self._halted = False
        self._notes: dict[str, None] = {}
        self._head, self._tail, self._total = b"", b"", 0

    def follow(self, limit: float, tasks: int, processes: ProcessTable) -> Result:
        """Collect the command's output and answer its paused system calls until it ends, and return its result.

        It is killed after `limit` seconds, or if it prints too much. `tasks` limits its processes and threads.
        """
        events = select.poll()
        control = self._channel.socket.fileno()
        for descriptor in (self._listener.descriptor, self._pipe, control, *self._monitor.servers):
            events.register(descriptor, select.POLLIN)
        stopwatch = Stopwatch(
            processes, processes.others, lambda: bool(events.poll(0)) or self._monitor.is_kept_waiting()
        )
        while True:
            seconds = limit - self._monitor.seconds_elsewhere(stopwatch.seconds)
            ready = dict(events.poll(None if self._halted else stopwatch.until_due(seconds) * 1000))
            if control not in ready and not self._halted and not stopwatch.until_due(seconds):
                stopwatch.look(seconds)
            if self._pipe in ready and not self._collect():
                events.unregister(self._pipe)
            if control in ready:
                break
            paused = self._monitor.paused_seconds
            for descriptor in ready.keys() & self._monitor.servers.keys():
                self._serve(descriptor)
            if ready.get(self._listener.descriptor, 0) & select.POLLIN and (call := self._listener.receive()):
                self._listener.answer(call, self._decide(call, tasks))
            stopwatch.exclude(self._monitor.paused_seconds - paused)
            if self._total > MAX_OUTPUT_BYTES:
                self._halt("too much output")
            if self._first and stopwatch.seconds >= seconds:
                self._halt(f"an action may take {ACTION_SECONDS:g} s")
        status = self._channel.receive()
        if isinstance(status, str):
            raise EmulatorError(f"the sandbox's shell has failed: {status}")
        while self._collect():
            pass
        cut = self._total - len(self._head) - len(self._tail)
        raw = self._head + (f"\n[{cut} bytes cut]\n".encode() if cut else b"") + self._tail
        notes = tuple(self._notes)[-_MAX_NOTES:]
        return Result(self._text(status), stopwatch.stop(seconds), bool(status or notes), status, raw, notes)

    def _serve(self, descriptor: int) -> None:
        """Have the monitor deal with one of its own descriptors. Kill the command if it says so."""
        try:
            self._monitor.servers[descriptor]()
        except HaltError as reason:
            self._halt(str(reason))

    def _decide(self, call: Call, tasks: int) -> int:
        """Return 0 to let a paused call go ahead, or else its error number. Kill the command if the monitor says so."""
        if call.pid == self._jail:
            return 0
        if not self._first:  # The first held call is its start.
            self._first = call.pid
            resource.prlimit(call.pid, resource.RLIMIT_NPROC, (tasks, tasks))
            if self.is_in_bash:
                return 0
        if self._halted:
            return errno.EPERM
        try:
            return self._monitor.decide(call)
        except RefusedError as refusal:
            self._notes[f"[refused: {refusal}]"] = None
        except HaltError as reason:
            self._halt(str(reason))
        except OSError as error:
            # A command must not be able to end its episode by being killed, or by naming a descriptor that it lacks.
            if not isinstance(error, FileNotFoundError) and self._listener.is_waiting(call):
                raise SetupError(
                    f"The sandbox cannot inspect its own commands ({error}). "
                    "Fix: if kernel.yama.ptrace_scope is 3, boot with a lower value."
                ) from None
            return errno.EBADF
        return errno.EPERM

    def _halt(self, reason: str) -> None:
        """Kill the command, and note the reason for the agent."""
        if not self._halted:
            self._halted = True
            self._notes[f"[stopped: {reason}]"] = None
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._first, signal.SIGKILL)  # The jail then ends the rest.

    def _collect(self) -> bool:
        """Read some output, of which only the start and the end are kept. Return False once there is no more."""
        data = os.read(self._pipe, _READ_BYTES)
        self._total += len(data)
        room = _KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-_KEPT_BYTES:]
        return bool(data)

    def _text(self, status: int) -> str:
        """Return the output as the agent sees it: printable, cut to the limit, and followed by our notes."""
        notes = list(self._notes)[-_MAX_NOTES:]
        if status and not self._halted:
            notes.append(f"[exit status {status}]")
        ending = "\n".join(notes)
        kept = self._head + self._tail
        text = printable(kept.decode(errors="replace")).rstrip()
        body = clip(text, OUTPUT_CHARACTERS - len(ending) - 1, already_cut=self._total - len(kept))
        return "\n".join(filter(None, [body, ending]))
