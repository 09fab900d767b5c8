"""Intercepting each line that vtysh sends, so that it is counted and graded like any other change."""

import contextlib
import os
import socket
from collections.abc import Callable

from netarena_gym.emulator.changes import Change, Subject, payload
from netarena_gym.emulator.watch import ChangeWatch
from netarena_gym.envs.dynamic_routing.frr.lines import LineKind, configures, kind_of, refusal
from netarena_gym.envs.dynamic_routing.frr.paths import VTYSH
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.monitor import RefusedError
from netarena_gym.sandbox.seccomp import Call

_ALLOWED = (Subject.ROUTING_DAEMON, Subject.LINK, Subject.IFCONFIG_UP, Subject.CACHE)
_BATCH_MARKER = "XFRR_"


class VtyshWatch(ChangeWatch):
    """A monitor of one command on an FRR network, which treats each of vtysh's lines as a change.

    Args:
        allowance: The most commands that the script may run.
        look_only: Whether every change is refused.
        grade: Lets the network converge and probes it. It is called after each change.
    """

    launchers = ChangeWatch.launchers | {"vtysh"}  # It is a script that starts the real program.

    def __init__(self, allowance: int, look_only: bool, grade: Callable[[set[Subject]], None]) -> None:
        super().__init__(allowance, look_only, grade)
        self._last_line: tuple[int, str] | None = None
        self._told: set[str] = set()
        self._repeats = self._edits_policy = self._has_batch = False
        self._writes: list[str] = []
        self._write: str | None = None

    def take_writes(self) -> list[str]:
        """Return, and forget, the lines that have tried to configure the router. A link command is an empty line."""
        writes, self._writes = self._writes, []
        return writes

    def writing(self, call: Call) -> None:
        """Check a paused write as any change is checked, and record it if it configures the router."""
        self._write = None
        super().writing(call)  # It grades the change before this one, and raises if this one is refused.
        if self._write is not None:
            self._writes.append(self._write)
        self._has_batch |= self._last is not None and _BATCH_MARKER.encode() in self._last[1].content

    def starting(self, program: str, call: Call) -> None:
        """Check a program that is about to start, and first grade any change that is still pending."""
        super().starting(program, call)
        self._catch_up(call.pid)

    def finish(self) -> None:
        """Grade the pending change. After a batch has begun, one stays pending: a daemon commits when vtysh leaves."""
        super().finish()
        if self._has_batch:
            self._ungraded = {Subject.ROUTING_DAEMON}

    def _classify(self, call: Call) -> Change | None:
        """Return the change that a system call makes, if any, or raise `RefusedError` if it is not allowed.

        It also notes what sort of write the call is.
        """
        self._repeats = False
        if daemon := self._daemon_written_to(call):
            return self._line(call, daemon)
        if change := super()._classify(call):
            self._edits_policy = False
            self._write = None if change.subject is Subject.CACHE else ""
        return change

    def _line(self, call: Call, daemon: str) -> Change | None:
        """Count a line that is sent to a daemon, and return the change that it makes, if any."""
        if os.readlink(f"/proc/{call.pid}/exe") != VTYSH:
            raise RefusedError("the daemons listen to vtysh alone")
        sent = payload(call)
        line = sent.decode(errors="replace").removesuffix("\0")
        if reason := refusal(line):
            raise RefusedError(reason)
        kind = kind_of(line)
        # vtysh sends a line to each daemon that it concerns.
        is_copy = self._last_line == (call.pid, line) and daemon not in self._told
        self._last_line, self._told = (call.pid, line), {daemon, *(self._told if is_copy else ())}
        if kind is LineKind.MOVE:
            return None
        if not is_copy and not line.startswith(_BATCH_MARKER):
            self._charge_item(call.pid)
            self._write = line if kind is not LineKind.READ and configures(line) else None
        if kind is LineKind.READ:
            self._catch_up(call.pid)
            return None
        self._repeats = is_copy or (kind is LineKind.POLICY and self._edits_policy)
        self._edits_policy = kind is LineKind.POLICY
        return Change(Subject.ROUTING_DAEMON, sent)

    def _continues_the_last(self, pid: int, change: Change) -> bool:
        """Return whether a line joins the previous change: it is a copy for another daemon, or one more policy line."""
        return self._repeats and bool(self._ungraded) and self._last is not None and self._last[0] == pid

    def _daemon_written_to(self, call: Call) -> str | None:
        """Return the path of the daemon's socket that a system call writes to, if any."""
        if call.name == "ioctl" or not os.readlink(f"/proc/{call.pid}/fd/{call.descriptor}").startswith("socket:"):
            return None
        with socket.socket(fileno=linux.borrow_descriptor(call.pid, call.descriptor)) as sender:
            if sender.family == socket.AF_UNIX:
                with contextlib.suppress(OSError):  # It is not connected.
                    return os.fsdecode(sender.getpeername())
            elif sender.type == socket.SOCK_STREAM:
                self._vet_stream(sender)
        return None

    def _vet_stream(self, sender: socket.socket) -> None:
        """Raise `RefusedError` for a write to a TCP socket that could pass for BGP. Here that is any."""
        raise RefusedError("nothing can be sent over TCP here, since it could pass for BGP")


class RouterWatch(VtyshWatch):
    """A monitor that refuses most changes outside vtysh.

    Only the daemons may change the kernel's routes, and nobody its rules, addresses or firewall. So the agent cannot
    work around a fault.
    """

    def _classify(self, call: Call) -> Change | None:
        """Return the change that a system call makes, if any, or note and refuse a forbidden one."""
        change = super()._classify(call)
        if change and change.subject not in _ALLOWED and not self._look_only:
            self.tried_forbidden_change = True
            raise RefusedError("outside vtysh, only a router's links may be changed")
        return change
