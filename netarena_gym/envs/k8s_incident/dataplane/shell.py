"""Running the program that `kubectl exec` asks for, in a Pod's network namespace."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

from netarena_gym.envs.k8s_incident.dataplane.apps import PodPrograms
from netarena_gym.envs.k8s_incident.dataplane.sockets import SocketLoop
from netarena_gym.sandbox.jail import Limits
from netarena_gym.sandbox.monitor import HaltError, SyscallMonitor
from netarena_gym.sandbox.shell import MAX_OUTPUT_BYTES, Shell

MAX_INPUT_BYTES = 64 * 1024
"""The most standard input, which is what a pipe holds."""

PACKAGES = {"curl": "curl", "nc": "netcat-openbsd", "getent": "libc-bin", "ss": "iproute2", "jq": "jq"}
WRAPPED = dict.fromkeys(["dig", "nslookup"], "bind9-dnsutils")
SCRIPTS = {
    "dig": '#!/bin/bash\nexec /bin/dig.real +timeout=2 +tries=1 "$@"\n',
    "nslookup": '#!/bin/bash\nexec /bin/nslookup.real -timeout=2 -retry=1 "$@"\n',
}
_FILES = {"/etc/nsswitch.conf": "hosts: files dns\n", "/etc/.curlrc": "max-time = 4\nsilent\nshow-error\n"}
_LIMITS = Limits(tasks=48, daemon_tasks=64)
_THREADS_OF_A_DAEMON = 16
_MAX_ERROR_BYTES = 32 * 1024


class _PodMonitor(SyscallMonitor):
    """Counts a Pod's programs like any others, and serves their requests. A script of ours counts as one program.

    Serving a request may mean waiting for the command itself, which a `Stopwatch` would take for a stall of the host.
    So the loop keeps that time, and it is added to the command's own.
    """

    launchers = SyscallMonitor.launchers | frozenset(SCRIPTS)

    def __init__(self, allowance: int, seconds: float, programs: PodPrograms, loop: SocketLoop) -> None:
        super().__init__(allowance)
        self._limit, self._programs, self._loop, self._start = seconds, programs, loop, loop.seconds
        self.servers[loop.events.fileno()] = self._serve

    @property
    def serving_seconds(self) -> float:
        """The time that the Pods' programs have spent on the command's requests."""
        return self._loop.seconds - self._start

    def seconds_elsewhere(self, own_seconds: float) -> float:
        """Tell the Pods' programs how much time is left, and return theirs."""
        self._programs.seconds_left = self._limit - own_seconds - self.serving_seconds
        return self.serving_seconds

    def _serve(self) -> None:
        """Serve one socket."""
        with self.off_the_clock():
            self._loop.serve_timed()


class _ErrorPipe:
    """A pipe for a command's standard error, of which the start is kept."""

    def __init__(self) -> None:
        self.reading, self.writing = os.pipe()
        self.kept, self.total = b"", 0
        os.set_blocking(self.reading, False)

    def collect(self) -> None:
        """Read what has come, and raise `HaltError` if that is too much."""
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.reading, MAX_INPUT_BYTES)
            self.kept += data[: _MAX_ERROR_BYTES - len(self.kept)]
            self.total += len(data)
        if self.total > MAX_OUTPUT_BYTES:
            raise HaltError("too much output")


class PodShell:
    """The jail in which the Pods' commands run, with no capability. Make it before the worker learns any task."""

    def __init__(self) -> None:
        self._shell = Shell(_LIMITS)

    def reset(self) -> None:
        """Forget every Pod's files."""
        self._shell.reset(_FILES)

    def run(
        self,
        programs: PodPrograms,
        key: str,
        loop: SocketLoop,
        daemons: int,
        command: Sequence[str],
        request: dict[str, Any],
    ) -> dict[str, Any]:
        """Run a program, while `loop` serves its requests. Bytes are passed as Latin-1 text.

        Args:
            programs: the programs of all Pods.
            key: the key of the Pod in which it runs.
            loop: the sockets of the Pods' programs.
            daemons: how many CoreDNS processes run, whose threads the kernel counts with the command's.
            command: the program and its arguments.
            request: its `input`, its limits of `seconds` and `commands`, and whether it `joins_streams`.
        """
        pod, errors = programs.pods[key], _ErrorPipe()
        monitor = _PodMonitor(request["commands"], request["seconds"], programs, loop)
        monitor.servers[errors.reading] = errors.collect
        self._shell.daemon_tasks = daemons * _THREADS_OF_A_DAEMON
        with contextlib.ExitStack() as pipes:
            given, giving = os.pipe()
            for descriptor in (given, errors.reading, errors.writing):
                pipes.callback(os.close, descriptor)
            with open(giving, "wb", buffering=0) as pipe:
                os.set_blocking(giving, False)
                pipe.write(request["input"].encode("latin-1"))
            name = key.partition("/")[2]
            result = self._shell.run(
                'exec -- "$@"',
                arguments=command,
                node=name,
                network=pod.network.descriptor,
                seconds=request["seconds"],
                monitor=monitor,
                environment={"HOSTNAME": name, "CURL_HOME": "/etc", **pod.spec["environment"]},
                files=pod.spec["files"],
                streams=({0: given} if request["input"] else {})
                | ({} if request["joins_streams"] else {2: errors.writing}),
            )
            with contextlib.suppress(HaltError):
                errors.collect()
        programs.seconds_left = 0
        streams = {"output": result.raw.decode("latin-1"), "errors": errors.kept.decode("latin-1")}
        # kubectl copies the two streams in parallel, so only one of them can keep an order.
        streams["output" if request["joins_streams"] else "errors"] += "".join(f"{note}\n" for note in result.notes)
        return {
            **streams,
            "status": result.status,
            "seconds": result.seconds + monitor.serving_seconds,
            "commands": monitor.commands,
        }
