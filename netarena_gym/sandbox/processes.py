"""Reading the state and the CPU time of processes from `/proc`."""

import contextlib
import os
import time
from typing import NamedTuple

RUNNABLE, IN_THE_KERNEL, STOPPED = "R", "D", "T"

_COMPLETION_CPU_SECONDS = 0.5
_POLL_SECONDS = 0.0002
# The numbers of clone and vfork. The newer architectures have only clone, under one number.
_FORKS = {"x86_64": (b"56", b"58")}.get(os.uname().machine if os.name == "posix" else "", (b"220",))


class Process(NamedTuple):
    """A reading of one process from `/proc`: its parent, its threads' states and its CPU time."""

    parent: int
    states: frozenset[str]
    """The states of its threads, as letters."""
    cpu_seconds: float
    """Its CPU time, with that of the children that it has waited for."""


class ProcessTable:
    """The `/proc` that is mounted when this is made. It stays readable after that is unmounted."""

    def __init__(self) -> None:
        self._folder = os.open("/proc", os.O_RDONLY)

    def others(self) -> list[int]:
        """Return the IDs of all processes but this one."""
        return [int(name) for name in os.listdir(self._folder) if name.isdigit() and int(name) != os.getpid()]

    def read(self, pid: int) -> Process | None:
        """Return a process, or None if it is gone."""
        try:
            fields = self._stat(str(pid))
            states = {fields[0]}
            for thread in self._threads(pid) if int(fields[17]) > 1 else ():
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    states.add(self._stat(f"{pid}/task/{thread}")[0])
        except (FileNotFoundError, ProcessLookupError):
            return None
        return Process(int(fields[1]), frozenset(states), sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"))

    def close(self) -> None:
        os.close(self._folder)

    def _threads(self, pid: int) -> list[str]:
        """Return the IDs of a process's threads."""
        folder = os.open(f"{pid}/task", os.O_RDONLY, dir_fd=self._folder)
        try:
            return os.listdir(folder)
        finally:
            os.close(folder)

    def _stat(self, folder: str) -> list[str]:
        """Return the fields of a `stat` file, starting with the state."""
        file = os.open(f"{folder}/stat", os.O_RDONLY, dir_fd=self._folder)
        try:
            return os.read(file, 1024).rpartition(b")")[2].decode().split()
        finally:
            os.close(file)


def await_completion(pid: int) -> None:
    """Wait until a process has left the system call that was let through. In a pipeline, it may still be inside it.

    It has once it sleeps, forks or ends, or has used more CPU time than any call takes. A busy host delays all of
    these, so there is no limit by the wall clock.
    """
    with contextlib.closing(ProcessTable()) as table:
        first = process = table.read(pid)
        while first and process and process.cpu_seconds - first.cpu_seconds < _COMPLETION_CPU_SECONDS:
            if RUNNABLE not in process.states and (IN_THE_KERNEL not in process.states or _is_forking(pid)):
                return
            time.sleep(_POLL_SECONDS)
            process = table.read(pid)


def _is_forking(pid: int) -> bool:
    """Return whether a process waits in `vfork`, which lasts for as long as we hold its child's next call."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/syscall", "rb") as call:
        return call.read().partition(b" ")[0] in _FORKS
    return False
