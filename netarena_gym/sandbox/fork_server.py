"""The worker's side of `PythonSandbox`: a process that forks a confined child for each piece of untrusted code.

Requests, output and replies pass between the environment and the child in files that this process never reads. So its
memory, which every child inherits, holds nothing of an earlier step or episode.
"""

import gc
import os
import select
import signal
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NoReturn

from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.confinement import Confinement
from netarena_gym.sandbox.processes import ProcessTable
from netarena_gym.sandbox.stopwatch import Stopwatch

_CONFINED = b"confined"
_WARNING_SECONDS = 0.3


class ForkServer(ABC):
    """The base of a `Worker` service that handles each request in a fresh, confined child.

    A subclass holds the state that children inherit, and defines what a child does with a request.

    Args:
        fd_socket: the socket on which each request's files arrive.
        search_path: the children's `sys.path`.
        readable: the files and folders that children may read.
        namespaced: whether this worker has namespaces of its own.
    """

    def __init__(self, fd_socket: int, search_path: Sequence[str], readable: Sequence[str], namespaced: bool) -> None:
        self._fd_socket = socket.socket(fileno=fd_socket)
        self._processes = ProcessTable()  # Before the confinement unmounts /proc.
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        self._confinement = Confinement(readable, search_path, namespaced)
        sys.path[:] = search_path
        sys.dont_write_bytecode = True
        os.environ.clear()
        gc.disable()  # Collecting would only slow the loading of large states, which hold no cycles.
        self._fork([], seconds=60)

    @abstractmethod
    def handle(self, request: bytes) -> NoReturn:
        """Handle one request, and end by calling `reply()`.

        This runs in the child, which gets SIGALRM shortly before its time is up, and is then killed.
        """

    def run(self, seconds: float) -> tuple[int | None, float]:
        """Have a child handle the next request, and return the `status` and `seconds` of a `PythonResult`."""
        _, files, _, _ = socket.recv_fds(self._fd_socket, 1, 3)
        try:
            return self._fork(files, seconds)
        finally:
            for file in files:
                os.close(file)

    def reply(self, message: bytes) -> NoReturn:
        """End the child, with `message` as its reply."""
        with open(self._reply_file, "wb") as file:
            file.write(message)
        os._exit(0)

    def _fork(self, files: Sequence[int], seconds: float) -> tuple[int | None, float]:
        """Run a child on the request, output and reply `files`, and return what `run()` does.

        With no files, the child only tests that this host can confine it.
        """
        report_in, report_out = os.pipe()
        server = os.getpid()
        if not (child := os.fork()):
            try:
                self._run_child(server, files, report_out)
            finally:
                os._exit(1)
        os.close(report_out)
        pidfd = linux.pidfd_open(child)
        stopwatch = Stopwatch(self._processes, lambda: [child])
        for limit, ending in [(seconds - _WARNING_SECONDS, signal.SIGALRM), (seconds, signal.SIGKILL)]:
            if in_time := _ends_within(pidfd, stopwatch, limit):
                break
            os.kill(child, ending)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        report = os.read(report_in, 4096)
        os.close(report_in)
        os.close(pidfd)
        if report != _CONFINED:
            cause = report.decode(errors="replace") or "its process was killed"
            raise (EmulatorError if files else SetupError)(f"The sandbox cannot confine Python on this host: {cause}")
        if in_time and status == -signal.SIGKILL:  # The child cannot send signals.
            raise EmulatorError("the host has killed the Python sandbox, perhaps for lack of memory; call reset()")
        return status if in_time else None, stopwatch.stop(seconds)

    def _run_child(self, server: int, files: Sequence[int], report_out: int) -> None:
        """Confine this child, tell the server through `report_out` whether that worked, and handle the request."""
        try:
            self._confinement.enter(server, [*files, report_out])
        except (OSError, SetupError) as error:
            os.write(report_out, str(error).encode())
            return
        os.write(report_out, _CONFINED)
        os.close(report_out)  # So that untrusted code cannot fake a failure of the sandbox.
        if files:
            request, output, self._reply_file = files
            for standard in (1, 2):
                os.dup2(output, standard)
            gc.freeze()  # A collection would touch every inherited object, and so copy every page of them.
            gc.enable()
            self.handle(os.pread(request, os.fstat(request).st_size, 0))


def _ends_within(pidfd: int, stopwatch: Stopwatch, limit: float) -> bool:
    """Wait until a process ends or its own time reaches `limit`, and return whether it has ended."""
    while not select.select([pidfd], [], [], stopwatch.until_due(limit))[0]:
        stopwatch.look(limit)
        if stopwatch.seconds >= limit:
            return False
    return True
