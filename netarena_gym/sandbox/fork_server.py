"""The worker's side of `PythonSandbox`: a warm process that forks a confined child for each piece of untrusted code.

Requests, output and replies pass between the environment and the child in files that this process never reads. So
its memory, which every child inherits, holds nothing of an earlier step or episode.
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
from netarena_gym.sandbox.cell import Cell

_CONFINED = b"confined"


class ForkServer(ABC):
    """A `Worker` service. A subclass holds the warm state, and defines what a child does with a request."""

    def __init__(self, courier: int, search_path: Sequence[str], readable: Sequence[str], namespaced: bool) -> None:
        self._courier = socket.socket(fileno=courier)
        self._cell = Cell(readable, search_path, namespaced)
        sys.path[:] = search_path
        sys.dont_write_bytecode = True
        os.environ.clear()
        gc.disable()  # Collecting would only slow the loading of large states, which hold no cycles.
        self._fork([], seconds=60)

    @abstractmethod
    def handle(self, request: bytes, seconds: float) -> NoReturn:
        """Runs in the confined child, which is killed after `seconds`. It ends by calling `reply()`."""

    def run(self, seconds: float) -> int | None:
        """The child's exit code, negative for a signal, or None if its time ran out."""
        _, files, _, _ = socket.recv_fds(self._courier, 1, 3)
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

    def _fork(self, files: Sequence[int], seconds: float) -> int | None:
        """With no files, the child only shows that it can be confined."""
        hearing, telling = os.pipe()
        server = os.getpid()
        if not (child := os.fork()):
            try:
                self._be_child(server, files, telling, seconds)
            finally:
                os._exit(1)
        os.close(telling)
        ending = os.pidfd_open(child)
        watched = select.poll()
        watched.register(ending, select.POLLIN)
        if not (in_time := watched.poll(seconds * 1000)):
            os.kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
        report = os.read(hearing, 4096)
        os.close(hearing)
        os.close(ending)
        if report != _CONFINED:
            cause = report.decode(errors="replace") or "its process was killed"
            raise (EmulatorError if files else SetupError)(f"The sandbox cannot confine Python on this host: {cause}")
        return os.waitstatus_to_exitcode(status) if in_time else None

    def _be_child(self, server: int, files: Sequence[int], telling: int, seconds: float) -> None:
        try:
            self._cell.enter(server, [*files, telling])
        except (OSError, SetupError) as error:
            os.write(telling, str(error).encode())
            return
        os.write(telling, _CONFINED)
        os.close(telling)  # Untrusted code cannot pass its own failure off as ours.
        if files:
            request, output, self._reply_file = files
            for standard in (1, 2):
                os.dup2(output, standard)
            gc.freeze()  # A collection that visited the warm state would copy every page of it.
            gc.enable()
            self.handle(os.pread(request, os.fstat(request).st_size, 0), seconds)
