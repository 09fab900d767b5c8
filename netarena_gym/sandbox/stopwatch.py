"""Measuring the time that untrusted code takes by itself, which leaves out the time that the host keeps it waiting.

The stopwatch looks at the code's processes some twenty times a second. If they all sleep, the interval since the last
look counts, though only as far as it was meant to last: an interval that ran over is one in which we were paused or
starved ourselves. If one waits for a CPU, the disk or the emulator, only the CPU time that they got counts. So code
cannot stop the stopwatch: whether it sleeps, stops itself or loads the machine, its time is counted.
"""

import os
import random
import time
from collections.abc import Callable, Collection, Iterable

from netarena_gym.core.errors import EmulatorError
from netarena_gym.sandbox.processes import IN_THE_KERNEL, RUNNABLE, STOPPED, Process, ProcessTable

LONGEST_STALL_SECONDS = 25.0
"""A longer stall raises, because the tools' own timeouts, such as kubectl's of 32 s, would begin to run out."""

_INTERVALS = (0.025, 0.075)  # Random, so that code cannot wake in step with them.
_SHORTEST_INTERVAL = 0.001
_LATENESS_SECONDS = 0.05
_TURNOVER_SECONDS = 0.01  # The CPU time of a process that nobody waits for vanishes with it, so each is guessed.
_STALLED_SHARE = 0.1


class Stopwatch:
    """The own time of one run of untrusted code. Call `look()` whenever `until_due()` has passed, then `stop()`.

    Args:
        table: where processes are read.
        members: returns the processes that run the code or work for it.
        is_kept_waiting: returns whether the code waits for a part of the emulator that is late.
    """

    def __init__(
        self,
        table: ProcessTable,
        members: Callable[[], Iterable[int]],
        is_kept_waiting: Callable[[], bool] = lambda: False,
    ) -> None:
        self.seconds = 0.0
        self._table, self._members, self._is_kept_waiting = table, members, is_kept_waiting
        self._last: dict[int, Process] | None = None
        self._stalled = self._excluded = 0.0
        self._was_waiting = False
        self._begin_interval(time.monotonic())

    def until_due(self, limit: float) -> float:
        """Return the seconds until the next look, which comes sooner if `limit` seconds may be reached before it."""
        interval = min(self._interval, max(limit - self.seconds, _SHORTEST_INTERVAL))
        return max(0.0, interval - self._passed())

    def exclude(self, seconds: float) -> None:
        """Leave out time that has just been spent on grading."""
        self._excluded += seconds

    def look(self, limit: float) -> None:
        """Add the code's share of the time since the last look. `limit` is the time that it may take.

        Raises:
            EmulatorError: the code has been kept waiting for `LONGEST_STALL_SECONDS` on end.
        """
        our_cpu = time.process_time() - self._our_cpu
        now = {pid: process for pid in self._members() if (process := self._table.read(pid))}
        is_waiting = _wait_for_the_host(now.values()) or self._is_kept_waiting()
        passed = self._passed()
        on_time = min(passed, self._interval + _LATENESS_SECONDS)
        if self.seconds + on_time >= limit:  # Code that sleeps for exactly its limit has just woken up.
            is_waiting &= self._was_waiting
        if self._last is None or self._excluded:  # The CPU times have no start, or include grading.
            own = min(passed, self._interval) if is_waiting else on_time
        else:
            cpu = max(_cpu_seconds(now.values()) - _cpu_seconds(self._last.values()), 0.0) + our_cpu
            turnover = _TURNOVER_SECONDS if now.keys() != self._last.keys() else 0.0
            own = min(passed, max(cpu, turnover, 0.0 if is_waiting else on_time))
        self.seconds += own
        self._last, self._was_waiting = now, is_waiting
        self._stalled = self._stalled + passed - own if own < passed * _STALLED_SHARE else 0.0
        if self._stalled >= LONGEST_STALL_SECONDS:
            raise EmulatorError(
                f"the host stalled a command for {self._stalled:.0f} s, so it has no score; call reset()"
            )
        self._begin_interval(self._start + self._excluded + passed)

    def stop(self, limit: float) -> float:
        """Return the code's time, once it has ended."""
        if self._passed() > self._interval:
            self.look(limit)
        return self.seconds + min(self._passed(), self._interval)

    def _passed(self) -> float:
        """Return the seconds since the last look, without those spent on grading."""
        return max(0.0, time.monotonic() - self._start - self._excluded)

    def _begin_interval(self, start: float) -> None:
        """Start a new interval of measurement, of random length, at the time `start`."""
        self._start, self._our_cpu = start, time.process_time()
        self._interval, self._excluded = random.uniform(*_INTERVALS), 0.0


def _cpu_seconds(processes: Iterable[Process]) -> float:
    """Return the CPU time that these processes have used together."""
    return sum(process.cpu_seconds for process in processes)


def _wait_for_the_host(processes: Collection[Process]) -> bool:
    """Return whether one of the processes needs a CPU or the disk, or was stopped from outside the sandbox."""
    states = {state for process in processes for state in process.states}
    # Untrusted code cannot signal our own children: the jail, the daemons, or the process that runs Python.
    is_paused = any(STOPPED in process.states and process.parent == os.getpid() for process in processes)
    # A process whose child was stopped in the middle of a vfork waits in the kernel, by the code's own doing.
    return is_paused or RUNNABLE in states or (IN_THE_KERNEL in states and STOPPED not in states)
