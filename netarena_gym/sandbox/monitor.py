"""Counting the programs that a command really starts. No quoting, loop or `sh -c` hides one."""

import contextlib
import errno
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import ClassVar

from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.sandbox.seccomp import Call
from netarena_gym.sandbox.toolbox import LAUNCHERS, TEXT_TOOLS

_PROGRAM = re.compile(r"(?:/usr)?/s?bin/([^/]+)")


class RefusedError(Exception):
    """Raised by a monitor to fail one system call. The agent is shown the message."""


class HaltError(Exception):
    """Raised by a monitor to end the whole command. The agent is shown the message."""


class SyscallMonitor:
    """Counts what one command line runs, and allows or fails each system call that the seccomp filter pauses.

    Subclasses override `starting` and `writing` to add rules of their own.

    Args:
        allowance: how many more commands the action may run.
    """

    launchers: ClassVar[frozenset[str]] = LAUNCHERS
    """The programs that are not counted, because they only start others."""

    def __init__(self, allowance: int) -> None:
        self.commands = 0
        self.paused_seconds = 0.0
        self.charged_programs: set[int] = set()
        """The processes that have been counted as a command."""
        self.before_call: Callable[[], None] = lambda: None
        """Called before each paused call that may send something. With `Limits.hold_writes`, each packet is one."""
        self.servers: dict[int, Callable[[], object]] = {}
        """File descriptors to watch while the command runs, each with what to call when it is readable."""
        self._allowance = allowance
        self._pipes: set[str] = set()

    def decide(self, call: Call) -> int:
        """Return 0 to let a paused call go ahead, or else its error number. Count a program's start as a command.

        A launcher such as `bash`, and a text tool that filters a pipe, are not counted.
        """
        if self._is_mere_output(call):
            return 0
        if call.name != "execve":
            self.before_call()
            if call.name != "connect":  # That is paused only for `before_call`.
                self.writing(call)
            return 0
        # A program may start only by its own path. Through the loader or /proc/self/exe, it could hide its name.
        match = _PROGRAM.fullmatch(call.string(call.arguments[0]))
        if not match:
            return errno.EACCES
        program = match[1]
        if not os.path.isfile(f"/bin/{program}"):
            return errno.ENOENT
        self.starting(program, call)
        if program not in self.launchers and not (program in TEXT_TOOLS and self._filters_a_pipe(call.pid)):
            self.charge()
            self.charged_programs.add(call.pid)
        return 0

    def _is_mere_output(self, call: Call) -> bool:
        """Return whether a call writes to a pipe, and so needs no check. Listing a firewall makes hundreds of those."""
        return call.name == "write" and os.readlink(f"/proc/{call.pid}/fd/{call.descriptor}").startswith("pipe:")

    def starting(self, program: str, call: Call) -> None:
        """Inspect a program that is about to start. `call.strings(call.arguments[1])` is its `argv`."""

    def writing(self, call: Call) -> None:
        """Inspect a write, send or socket ioctl that is about to happen. This needs `Limits.hold_writes`."""

    def is_kept_waiting(self) -> bool:
        """Return whether the command waits for a server outside the worker that is late. That time is not its own."""
        return False

    def seconds_elsewhere(self, own_seconds: float) -> float:
        """Return the time of what the command has had run in another sandbox. It is told its own time so far."""
        return 0.0

    def charge(self) -> None:
        """Count one command, or raise `HaltError` if the allowance is used up."""
        if self.commands >= self._allowance:
            raise HaltError(f"an action runs at most {ACTION_COMMANDS} commands")
        self.commands += 1

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Stop the command's clock during a `with` block, so that time spent on grading is not charged to it."""
        start = time.monotonic()
        try:
            yield
        except OSError as error:  # Not to be mistaken for the command's doing.
            raise EmulatorError(f"grading has failed: {error}") from error
        finally:
            self.paused_seconds += time.monotonic() - start

    def _filters_a_pipe(self, pid: int) -> bool:
        """Return whether the process is the first program to read a given pipe as its input, and remember the pipe."""
        source = ""
        with contextlib.suppress(FileNotFoundError):
            source = os.readlink(f"/proc/{pid}/fd/0")
        is_first = source.startswith("pipe:") and source not in self._pipes
        self._pipes.add(source)
        return is_first
