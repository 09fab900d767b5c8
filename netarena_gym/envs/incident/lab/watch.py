"""The monitor of one command in an incident, and what it refuses."""

import contextlib
import os
import re
import socket
from collections.abc import Callable, Iterator

from netarena_gym.emulator import netlink
from netarena_gym.emulator.changes import Change, Subject, payload
from netarena_gym.emulator.netlink import attributes
from netarena_gym.emulator.review import refusals
from netarena_gym.emulator.review.nft_rules import decode
from netarena_gym.emulator.review.watch import AttemptWatch
from netarena_gym.envs.dynamic_routing.frr.watch import VtyshWatch
from netarena_gym.envs.incident.lab.ipv6_matches import has_scattered_mask
from netarena_gym.envs.incident.lab.mirror import FURTHER_SYSCTLS
from netarena_gym.envs.incident.lab.settings import LEARNT
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.monitor import RefusedError
from netarena_gym.sandbox.seccomp import Call

_BGP_PORT = 179
_CONNTRACK_NEW, _CONNTRACK_DELETE = 1 << 8, 1 << 8 | 2
_NEW_CHAIN, _CHAIN_FLAGS, _BOUND_CHAIN = 10 << 8 | 3, 10, 0x4
_NEW_RULE, _RTM_DELLINK, _IFLA_IFNAME = 10 << 8 | 6, 17, 3
_SETS_FORWARDING = re.compile(rb"\s*(no\s+)?ip(v6?)?\s+fo")
_FURTHER_SYSCTL = re.compile("|".join(pattern.format("[^/]+") for pattern in FURTHER_SYSCTLS))


class IncidentWatch(AttemptWatch, VtyshWatch):
    """A monitor that also takes the deletion of conntrack entries for a change, and tells the service of two tools.

    Attributes:
        on_start: called with the arguments of each program that is about to start. It may raise `RefusedError`.
        on_capture: called when tcpdump has begun to listen.
    """

    launchers = VtyshWatch.launchers | {"tcpdump", "dig"}  # Each is a script that starts the real program.

    def __init__(self, allowance: int, look_only: bool, grade: Callable[[set[Subject]], None]) -> None:
        super().__init__(allowance, look_only, grade)
        self.on_start: Callable[[str, list[str]], None] = lambda program, arguments: None
        self.on_capture: Callable[[], None] = lambda: None
        self._captures: set[int] = set()

    @property
    def writer(self) -> int:
        """The process that made the last change."""
        return self._last[0] if self._last else 0

    def starting(self, program: str, call: Call) -> None:
        """Check a program that is about to start, and tell the service of it."""
        super().starting(program, call)
        self._captures |= {call.pid} if program == "tcpdump.real" else set()
        with self.off_the_clock():
            self.on_start(program, [*call.strings(call.arguments[1])][1:])

    def _is_mere_output(self, call: Call) -> bool:
        """Return whether a call needs no check. That of a starting tcpdump does, since it says when it listens."""
        return call.pid not in self._captures and super()._is_mere_output(call)

    def _classify(self, call: Call) -> Change | None:
        """Return the change that a system call makes, if any."""
        if call.pid in self._captures and call.name == "write" and b"listening on" in payload(call):
            self._captures.remove(call.pid)
            with self.off_the_clock():
                self.on_capture()
        change = super()._classify(call)
        if change and change.subject is Subject.ROUTING_DAEMON and _SETS_FORWARDING.match(change.content):
            raise RefusedError("zebra cannot set forwarding here; use sysctl")
        kinds = set(_netfilter_messages(call)) if change is None else set()
        if _CONNTRACK_NEW in kinds:
            raise RefusedError("conntrack entries can be listed and deleted, and not made or changed")
        return Change(Subject.CACHE) if _CONNTRACK_DELETE in kinds else change

    def _continues_the_last(self, pid: int, change: Change) -> bool:
        """Return whether a call joins the previous change, as each further entry of one flush does."""
        is_flush = change.subject is Subject.CACHE and self._ungraded == {Subject.CACHE}
        return is_flush or VtyshWatch._continues_the_last(self, pid, change) or self._completes_the_last(pid, change)

    def _vet_stream(self, sender: socket.socket) -> None:
        """Refuse a write to a connection that could pass for BGP."""
        with contextlib.suppress(OSError):
            if _BGP_PORT in (sender.getsockname()[1], sender.getpeername()[1]):
                raise RefusedError("only bgpd may speak on BGP's port")


def _netfilter_messages(call: Call) -> Iterator[int]:
    """Yield the type of each message that a system call sends to netfilter."""
    if call.name != "ioctl" and os.readlink(f"/proc/{call.pid}/fd/{call.descriptor}").startswith("socket:"):
        with socket.socket(fileno=linux.borrow_descriptor(call.pid, call.descriptor)) as sender:
            if (sender.family, sender.proto) == (socket.AF_NETLINK, netlink.NETLINK_NETFILTER):
                yield from (kind for kind, _, _ in netlink.messages(payload(call)))


def vet(change: Change) -> None:
    """Raise `RefusedError` for a change to the kernel that the grader could not judge, or could not copy."""
    if change.subject is Subject.SYSCTL and _FURTHER_SYSCTL.fullmatch(refusals.sysctl_path(change)):
        return
    if problems := refusals.unjudgeable(change) or [*_not_copied(change)]:
        raise RefusedError(f"the grader cannot judge the effect of {problems[0]}")


def _not_copied(change: Change) -> Iterator[str]:
    """Yield, in words, each thing in a change that the twin would not get."""
    for kind, _, body in netlink.messages(change.content) if change.subject is not Subject.SYSCTL else ():
        if change.subject is Subject.FIREWALL:
            flags = dict(attributes(body[4:])).get(_CHAIN_FLAGS, b"") if kind == _NEW_CHAIN else b""
            yield from ["a chain without a name"] if int.from_bytes(flags) & _BOUND_CHAIN else []
            expressions = dict(attributes(body[4:])).get(4, b"") if kind == _NEW_RULE else b""
            yield from ["a mask that is not a prefix"] if has_scattered_mask(decode(expressions).identity) else []
        elif kind == netlink.RTM_NEWQDISC:
            yield "a new qdisc; `tc qdisc del` works"
        elif kind == _RTM_DELLINK:
            yield "deleting an interface, which could not be made again"
        elif kind == netlink.RTM_NEWROUTE and body[5:6] in [bytes([protocol]) for protocol in LEARNT]:
            yield "a static route that claims to be learnt"
        elif change.subject is Subject.LINK and any(body[4:8]) and _IFLA_IFNAME in dict(attributes(body[16:])):
            yield "renaming an interface"
