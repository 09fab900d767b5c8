"""One router's daemons, and what they say of their neighbours."""

import contextlib
import os
import re
import select
import shutil
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from netarena_gym.emulator.namespace import NetworkNamespace, write_sysctls
from netarena_gym.emulator.service import CAPABILITIES
from netarena_gym.envs.dynamic_routing.audit.running import KERNEL
from netarena_gym.envs.dynamic_routing.frr import answers
from netarena_gym.envs.dynamic_routing.frr.clock import Clock
from netarena_gym.envs.dynamic_routing.frr.paths import ACCOUNTS, DAEMONS
from netarena_gym.envs.dynamic_routing.frr.versions import MGMTD
from netarena_gym.sandbox.daemon import Daemon
from netarena_gym.sandbox.root import HOMES

# Only /run/frr is shown to commands, so zebra's own socket, which would install any route, lies beside it.
_OPTIONS = ("-u", "root", "-g", "root", "-P", "0", "-F", "datacenter", "-z", "/run/zserv.api")
_QUESTIONS = {
    "zebra": ("",),
    "ospfd": (answers.OSPF_NEIGHBOURS, answers.OSPF_DATABASES),
    "bgpd": (answers.BGP_SUMMARY,),
}
_END_AND_STATUS = re.compile(b"\0\0\0.", re.DOTALL)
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
        self.interfaces = len(list(namespace.netlink.links()))
        """How many interfaces it has at the start."""
        self._clock = clock
        self._home = f"{HOMES}/{name}"
        self._terminals: dict[str, socket.socket] = {}
        self._asked: dict[str, int] = {}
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
        """Start one daemon, confined to the router's namespace and on the virtual clock.

        mgmtd has the real clock instead. It runs no protocol, and waits microseconds between the steps of a commit.
        """
        is_manager = daemon == MGMTD
        self.daemons[daemon] = Daemon(
            [f"{DAEMONS}/{daemon}", *_OPTIONS],
            node=self.name,
            network=self.namespace.descriptor,
            capabilities=CAPABILITIES,
            environment={} if is_manager else Clock.environment,
            read_only=Clock.files,
            has_timers=is_manager,
        )

    def connect(self, daemon: str) -> None:
        """Connect to a daemon's terminal socket."""
        terminal = self._terminals[daemon] = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        terminal.connect(f"{self._home}/run/frr/{daemon}.vty")
        terminal.setblocking(False)

    def hide_mgmtd_sockets(self) -> None:
        """Remove the sockets by which daemons have found mgmtd, so that no command can connect to them."""
        for side in ("be", "fe"):
            os.unlink(f"{self._home}/run/frr/{MGMTD}_{side}.sock")

    def wake(self) -> None:
        """Ask each daemon for its state, which also makes it run its due timers. `snapshot()` reads the answers."""
        for daemon in filter(_QUESTIONS.get, self.daemons):
            self.ask(daemon, *_QUESTIONS[daemon])

    def await_answers(self) -> None:
        """Wait briefly for each daemon to start answering, which saves polling daemons that are sure to be busy."""
        for daemon in self._asked:
            answer = select.poll()
            answer.register(self._terminals[daemon], select.POLLIN)
            answer.poll(_TIMEOUT_MILLISECONDS)

    def snapshot(self, replies: Mapping[str, Sequence[str]]) -> RouterSnapshot:
        """Return the router's state, given each daemon's answers to `wake()`."""
        peerings: set[Peering] = set()
        counters: list[object] = []
        retrying = False
        if (ospf := replies.get("ospfd")) and answers.runs_ospf(ospf[0]):
            for adjacency in answers.adjacencies(ospf[0]):
                peerings.add(Peering("ospfd", adjacency.address, self._clock.seconds - adjacency.seconds_up))
                counters.append(adjacency.unacknowledged)
            counters += answers.checksums(ospf[1])
        if bgp := replies.get("bgpd"):
            sessions, configured = answers.sessions(bgp[0])
            peerings.update(Peering("bgpd", session.address, session.starts) for session in sessions)
            counters += sessions
            retrying = configured > len(sessions)
        return RouterSnapshot(peerings, counters, retrying, self.namespace.netlink.routes())

    def ask_for_configuration(self) -> None:
        """Ask each daemon for its running configuration. `configuration()` reads the answers."""
        for daemon in self.daemons:
            self.ask(daemon, "enable", answers.CONFIGURATION)

    def configuration(self, replies: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """Return each daemon's running configuration, and under `KERNEL` the links' MTUs and states in that form."""
        links = (
            f"interface {link.name}\n mtu {link.mtu}\n" + ("" if link.is_up else " shutdown\n")
            for link in self.namespace.netlink.links()
        )
        return {**{daemon: answers.configuration(own[1]) for daemon, own in replies.items()}, KERNEL: "".join(links)}

    def ask(self, daemon: str, *questions: str) -> None:
        """Send commands to a daemon, without waiting for its answers."""
        self._asked[daemon] = len(questions)
        with contextlib.suppress(OSError):  # It has ended, which is found out otherwise.
            self._terminals[daemon].send("".join(f"{line}\0" for line in questions).encode(), socket.MSG_NOSIGNAL)

    def collect(self, wait_until_idle: Callable[[], None]) -> dict[str, list[str]]:
        """Return the answers of each daemon that was asked. One that is idle before it has given all has none."""
        replies: dict[str, list[str]] = {}
        while self._asked:
            daemon, expected = self._asked.popitem()
            received = self._received(daemon)
            while len(parts := _END_AND_STATUS.split(received)[:-1]) < expected:  # More than the socket holds.
                wait_until_idle()
                if not (more := self._received(daemon)):
                    parts = []
                    break
                received += more
            replies[daemon] = [part.decode(errors="replace") for part in parts]
        return replies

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
