"""Counting what a command really runs, as it runs it. No quoting, loop or `sh -c` hides a program's start."""

import contextlib
import errno
import os
import re
import time
from collections.abc import Iterator

from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.sandbox.seccomp import Call
from netarena_gym.sandbox.toolbox import LAUNCHERS, TEXT_TOOLS

_PROGRAM = re.compile(r"(?:/usr)?/s?bin/([^/]+)")


class RefusedError(Exception):
    """Fail this one system call, and tell the agent why."""


class HaltError(Exception):
    """End the whole command, and tell the agent why."""


class SyscallMonitor:
    """Decides on the held system calls of one command. Subclasses override `starting` and `writing`."""

    def __init__(self, allowance: int) -> None:
        self.commands = 0
        self.paused_seconds = 0.0
        self.charged_programs: set[int] = set()
        """The processes that have been counted as a command."""
        self._allowance = allowance
        self._pipes: set[str] = set()

    def decide(self, call: Call) -> int:
        """0 to let the call go ahead, or the error that it fails with."""
        if call.name != "execve":
            self.writing(call)
            return 0
        # Programs go by their one name, so neither the loader nor /proc/self/exe can normaliser one.
        match = _PROGRAM.fullmatch(call.string(call.arguments[0]))
        if not match:
            return errno.EACCES
        program = match[1]
        if not os.path.isfile(f"/bin/{program}"):
            return errno.ENOENT
        self.starting(program, call)
        if program not in LAUNCHERS and not (program in TEXT_TOOLS and self._filters_a_pipe(call.pid)):
            self.charge()
            self.charged_programs.add(call.pid)
        return 0

    def starting(self, program: str, call: Call) -> None:
        """A program is about to start; `call.strings(call.arguments[1])` is its `argv`."""

    def writing(self, call: Call) -> None:
        """A write, send or socket ioctl is about to happen. Only under `Limits.hold_writes`."""

    def charge(self) -> None:
        if self.commands >= self._allowance:
            raise HaltError(f"an action runs at most {ACTION_COMMANDS} commands")
        self.commands += 1

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Time spent grading is not the command's."""
        start = time.monotonic()
        try:
            yield
        except OSError as error:  # Not to be mistaken for the command's doing.
            raise EmulatorError(f"grading has failed: {error}") from error
        finally:
            self.paused_seconds += time.monotonic() - start

    def _filters_a_pipe(self, pid: int) -> bool:
        """Only a pipe's first reader does."""
        source = ""
        with contextlib.suppress(FileNotFoundError):
            source = os.readlink(f"/proc/{pid}/fd/0")
        is_first = source.startswith("pipe:") and source not in self._pipes
        self._pipes.add(source)
        return is_first
