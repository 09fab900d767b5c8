"""One router's daemons, and what they say of their neighbours."""

import contextlib
import json
import os
import re
import select
import shutil
import socket
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from netarena_gym.emulator.namespace import NetworkNamespace, write_sysctls
from netarena_gym.emulator.service import CAPABILITIES
from netarena_gym.envs.dynamic_routing.audit.running import KERNEL
from netarena_gym.envs.dynamic_routing.frr.clock import Clock
from netarena_gym.envs.dynamic_routing.frr.paths import ACCOUNTS, DAEMONS
from netarena_gym.sandbox.daemon import Daemon
from netarena_gym.sandbox.root import HOMES

# Only /run/frr is shown to commands, so zebra's own socket, which would install any route, lies beside it.
_OPTIONS = ("-u", "root", "-g", "root", "-P", "0", "-F", "datacenter", "-z", "/run/zserv.api")
_QUESTIONS = {
    "zebra": ("",),
    "ospfd": ("show ip ospf neighbor json", "show ip ospf json"),
    "bgpd": ("show bgp ipv4 unicast summary established json",),
}
_END_OF_ANSWER = b"\0\0\0"
_END_AND_STATUS = re.compile(_END_OF_ANSWER + b".", re.DOTALL)
_CONFIGURATION = ("enable", "write terminal")
_LINKS = "show interface json"
_MAX_GROUPS = "256"
_TIMEOUT_MILLISECONDS = 50


class Peering(NamedTuple):
    """One end's record of a full OSPF adjacency or an established BGP session, by which resets are noticed."""

    daemon: str
    address: str
    """The address of the other end."""
    since: float
    """A value that changes with each reset: the time at which an adjacency came up, or a session's count of starts."""


class RouterSnapshot(NamedTuple):
    """The state of one router at one tick. The network has converged when no snapshot changes any more."""

    sessions: set[Peering]
    counters: list[object]
    """Message counts and database checksums, which stop changing once the protocols are quiet."""
    retrying: bool
    """Whether a configured BGP neighbour is down."""
    routes: list[bytes]
    """The kernel's routes, as netlink messages."""


class Router:
    """One router's FRR daemons, with their files and a connection to each one's terminal (vty) socket.

    Args:
        name: The router's name.
        namespace: Its network namespace.
        configuration: The text of the configuration file of each daemon that is to run.
        clock: The virtual clock that the daemons read.
    """

    def __init__(self, name: str, namespace: NetworkNamespace, configuration: Mapping[str, str], clock: Clock) -> None:
        """Write the router's files, and set its sysctls. No daemon is started yet."""
        self.name, self.namespace, self.wanted = name, namespace, list(configuration)
        self.daemons: dict[str, Daemon] = {}
        self._clock = clock
        self._home = f"{HOMES}/{name}"
        self._terminals: dict[str, socket.socket] = {}
        for folder in ("etc/frr", "run/frr"):
            os.makedirs(f"{self._home}/{folder}", exist_ok=True)
        for path, text in [*ACCOUNTS.items(), *((f"/etc/frr/{d}.conf", text) for d, text in configuration.items())]:
            with open(self._home + path, "w") as file:
                file.write(text)
        namespace.enter()
        write_sysctls({"ipv4/igmp_max_memberships": _MAX_GROUPS})  # OSPF joins a group on each interface.
        with contextlib.suppress(FileNotFoundError):  # From Linux 6.11, equal-cost paths can be chosen repeatably.
            write_sysctls({"ipv4/fib_multipath_hash_seed": "1"})

    def start(self, daemon: str) -> None:
        """Start one daemon, confined to the router's namespace and on the virtual clock."""
        self.daemons[daemon] = Daemon(
            [f"{DAEMONS}/{daemon}", *_OPTIONS],
            node=self.name,
            network=self.namespace.descriptor,
            capabilities=CAPABILITIES,
            environment=Clock.environment,
            read_only=Clock.files,
        )

    def connect(self) -> None:
        """Connect to each daemon's terminal socket."""
        for daemon in self.daemons:
            terminal = self._terminals[daemon] = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
            terminal.connect(f"{self._home}/run/frr/{daemon}.vty")
            terminal.setblocking(False)

    def wake(self) -> None:
        """Ask each daemon for its state, which also makes it run its due timers. `report()` reads the answers."""
        for daemon in self.daemons:
            self.ask(daemon, *_QUESTIONS[daemon])

    def await_answers(self) -> None:
        """Wait briefly for each daemon to start answering, which saves polling daemons that are sure to be busy."""
        for daemon in self.daemons:
            answer = select.poll()
            answer.register(self._terminals[daemon], select.POLLIN)
            answer.poll(_TIMEOUT_MILLISECONDS)

    def report(self) -> RouterSnapshot:
        """Read the answers to `wake()`, once the daemons are idle, and return the router's snapshot."""
        answers = {daemon: self.answers(daemon) for daemon in self.daemons}
        sessions: set[Peering] = set()
        counters: list[object] = []
        retrying = False
        if ospf := answers.get("ospfd"):
            for neighbour in _full_neighbours(ospf[0]):
                sessions.add(Peering("ospfd", neighbour["address"], self._clock_time_before(neighbour["upTimeInMsec"])))
                counters.append(neighbour["retransmitCounter"])
            for database in [ospf[-1], *ospf[-1].get("areas", {}).values()]:
                counters += [value for name, value in database.items() if name.endswith("Checksum")]
        if bgp := answers.get("bgpd"):
            for address, peer in bgp[0].get("peers", {}).items():
                if peer.get("state") == "Established":
                    sessions.add(Peering("bgpd", address, peer["connectionsEstablished"]))
                    counters += [peer["msgRcvd"], peer["msgSent"]]
            retrying = bgp[0].get("totalPeers", 0) > sum(session.daemon == "bgpd" for session in sessions)
        return RouterSnapshot(sessions, counters, retrying, self.namespace.netlink.routes())

    def ask_for_configuration(self) -> None:
        """Ask each daemon for its running configuration, and zebra for the links. `configuration()` reads both."""
        for daemon in self.daemons:
            self.ask(daemon, *_CONFIGURATION, *([_LINKS] if daemon == "zebra" else []))

    def configuration(self, wait_until_idle: Callable[[], None]) -> dict[str, str]:
        """Return each daemon's running configuration, and under `KERNEL` the links' MTUs and states in that form."""
        texts = {}
        for daemon in list(self.daemons):
            questions = len(_CONFIGURATION) + (daemon == "zebra")
            received = self._received(daemon)
            while len(answers := _END_AND_STATUS.split(received)[:-1]) < questions:  # More than the socket holds.
                wait_until_idle()
                if not (more := self._received(daemon)):
                    break
                received += more
            else:
                texts[daemon] = answers[1].decode(errors="replace")
                if daemon == "zebra":
                    texts[KERNEL] = "".join(_link_lines(*link) for link in _read_json(answers[2]).items())
        return texts

    def ask(self, daemon: str, *questions: str) -> None:
        """Send commands to a daemon, without waiting for its answers."""
        with contextlib.suppress(OSError):  # It has ended, which is found out otherwise.
            self._terminals[daemon].send("".join(f"{line}\0" for line in questions).encode(), socket.MSG_NOSIGNAL)

    def answers(self, daemon: str) -> list[Any]:
        """Return a daemon's waiting answers, parsed as JSON. Other text, as from a removed protocol, reads as empty."""
        return [_read_json(answer) for answer in self._received(daemon).split(_END_OF_ANSWER)[:-1]]

    def close(self) -> None:
        """Close the router's terminals and daemons, and delete its folder."""
        for terminal in self._terminals.values():
            terminal.close()
        for daemon in self.daemons.values():
            daemon.close()
        shutil.rmtree(self._home)

    def _received(self, daemon: str) -> bytes:
        """Return all the bytes that wait on a daemon's terminal socket."""
        received = b""
        with contextlib.suppress(OSError):
            while data := self._terminals[daemon].recv(65536):
                received += data
        return received

    def _clock_time_before(self, milliseconds: int) -> float:
        """Return what the virtual clock read, in seconds, this many milliseconds ago."""
        return self._clock.seconds - milliseconds / 1000


def _full_neighbours(answer: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the neighbours in state Full from the output of `show ip ospf neighbor json`."""
    for neighbours in answer.get("neighbors", {}).values():
        # One whose dead interval has just run out is still full, and has no time up.
        yield from (each for each in neighbours if each.get("converged") == "Full" and "upTimeInMsec" in each)


def _link_lines(name: str, link: Mapping[str, Any]) -> str:
    """Return one link of `show interface json` as configuration. One that only a statement names has none."""
    if "mtu" not in link:
        return ""
    return f"interface {name}\n mtu {link['mtu']}\n" + (" shutdown\n" if link["administrativeStatus"] == "down" else "")


def _read_json(answer: bytes) -> Any:
    """Return the JSON object in a daemon's answer, or an empty dict if it has none."""
    try:
        return json.loads(answer[answer.index(b"{") :].decode(errors="replace"), strict=False)
    except ValueError:
        return {}
