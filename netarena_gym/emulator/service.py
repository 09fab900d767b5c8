"""The worker's side of a `Lab`: it holds the network, the probe and the shell."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from netarena_gym.core.errors import SetupError
from netarena_gym.emulator.arp_cap import ArpCap
from netarena_gym.emulator.changes import Change, Subject
from netarena_gym.emulator.delivery import DeliveryBarrier
from netarena_gym.emulator.namespace import NetworkNamespace, Spares
from netarena_gym.emulator.network import Network
from netarena_gym.emulator.nftables import reserve_low_descriptors
from netarena_gym.emulator.packets import Packets
from netarena_gym.emulator.probe import Probe
from netarena_gym.emulator.scope import Scope
from netarena_gym.emulator.watch import ChangeWatch
from netarena_gym.netmodel.flows import Flow
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.jail import Limits
from netarena_gym.sandbox.shell import Shell

CAPABILITIES = frozenset({linux.CAP_NET_ADMIN, linux.CAP_NET_RAW, linux.CAP_NET_BIND_SERVICE})
# After one of these, what a node does with a packet may depend on more than the packet.
_END_THE_SCOPE = frozenset({Subject.ROUTING_RULE, Subject.CLASSIFIER, Subject.QDISC, Subject.SYSCTL, Subject.FIREWALL})


class LabService:
    """The object in the worker that builds the network, runs commands and probes flows when a `Lab` calls it."""

    limits: ClassVar[Limits] = Limits(CAPABILITIES, hold_writes=True)
    watch_type: ClassVar[type[ChangeWatch]] = ChangeWatch
    environment: ClassVar[Mapping[str, str]] = {}
    """Further environment variables of the commands."""
    _network: Network
    _packets: Packets
    _probe: Probe
    _scope: Scope | None
    """Without a scope, every flow is tried after every change."""
    _states: list[Any]
    """The states that the running command has passed through."""

    def __init__(self) -> None:
        self._shell = Shell(self.limits)
        reserve_low_descriptors()
        self._home = NetworkNamespace()
        self._barrier = DeliveryBarrier()
        self._spares = Spares()
        self._loaded = False

    def load(self, **plan: Any) -> Any:
        """Build a network in place of the last one, and return its state."""
        self._build(**plan)
        return self.failing()

    def _build(
        self,
        nodes: Mapping[str, Any],
        segments: Sequence[Mapping[str, Any]],
        flows: Sequence[Sequence[Any]],
        files: Mapping[str, str],
        seed: int,
        named_ports: Sequence[tuple[str, int]],
        scoped: bool = False,
    ) -> None:
        """Build a network and its probe, from the arguments that `Lab.load` sends, and close the previous ones."""
        self._shell.reset(files)
        previous = self._probe if self._loaded else None
        self._build_network(nodes, segments)
        self._packets = Packets(seed, len(flows), {port for _, port in named_ports})
        open_ports = {(address, port) for address, port in named_ports}
        checks = [Flow(*flow) for flow in flows]
        self._probe = Probe(self._network, checks, self._packets, self._barrier, open_ports)
        members = ([port["node"] for port in each["ports"]] for each in segments)
        self._scope = Scope(members, checks) if scoped else None
        if previous:
            previous.close()

    def _build_network(self, nodes: Mapping[str, Any], segments: Sequence[Mapping[str, Any]]) -> None:
        """Build a network, and close the previous one."""
        self._require_room_for_arp(sum(len(ports := segment["ports"]) * (len(ports) - 1) for segment in segments))
        previous = self._network if self._loaded else None
        self._network, self._loaded = Network(nodes, segments, self._spares.take), True
        self._arp_cap = ArpCap(self._home.netlink, self._network.namespaces.values())
        self._spares.wanted = len(nodes) + 1
        if previous:  # Only now: the kernel's clean-up holds the lock that building needs.
            previous.close()

    def failing(self, changed: str | None = None) -> Any:
        """Return the network's state, which the lab turns into checks. Here it is the numbers of the failing flows."""
        return self._probe.failing(self._flows_affected(changed, self._scope) if changed and self._scope else None)

    def idle(self) -> bool:
        """Make one spare namespace between calls, and return whether more are wanted."""
        return self._spares.add_one()

    def run(self, node: str, script: str, seconds: float, allowance: int, look_only: bool) -> dict[str, Any]:
        """Run a script on a node, probe after each change, and return the fields of a `CommandResult`.

        `seconds` is its time limit, and `allowance` the most commands that it may run. With `look_only`, every change
        is refused.
        """
        states = self._states = []
        watch = self.watch_type(allowance, look_only, lambda subjects: states.append(self._grade(node, subjects)))
        self._prepare(node, watch)
        network = self._network.namespaces[node].descriptor
        result = self._shell.run(
            script,
            node=node,
            network=network,
            seconds=seconds,
            monitor=watch,
            environment=self.environment,
            may_skip_bash=True,
        )
        watch.finish()
        return {
            "output": result.output,
            "seconds": result.seconds,
            "failed": result.failed,
            "commands": watch.commands,
            "states": states,
            "tried_forbidden_change": watch.tried_forbidden_change,
        }

    def _prepare(self, node: str, watch: ChangeWatch) -> None:
        """Connect the monitor of a command on a node to this service."""
        watch.before_call = self._arp_cap.enforce
        watch.vet = functools.partial(self._vet, node)
        self._watch = watch

    def _vet(self, node: str, change: Change) -> None:
        """Raise `RefusedError` to keep a command from making a change. Here every change is allowed."""

    def _grade(self, node: str, subjects: set[Subject]) -> Any:
        """Probe after a change to these parts of a node, and return the network's state."""
        if subjects & {Subject.LINK, Subject.IFCONFIG_DETAIL, Subject.IFCONFIG_UP}:
            self._network.await_links(node)
        if Subject.QDISC in subjects:
            self._probe.shaped_nodes.add(node)
        self._probe.tries_every_style |= Subject.CLASSIFIER in subjects
        if subjects & _END_THE_SCOPE:
            self._scope = None
        return self.failing(changed=node)

    def _flows_affected(self, node: str, scope: Scope) -> set[int]:
        """Return the numbers of the flows that the latest change, which was on this node, can have affected."""
        return scope.affected_by(node)

    def _require_room_for_arp(self, entries: int) -> None:
        """Raise `SetupError` if the host's ARP table is too small for this many entries."""
        limit = self._home.netlink.neighbour_table().limit
        if entries >= limit:
            raise SetupError(
                f"This network needs {entries} ARP entries, and the host allows {limit} in all. "
                f"Fix: use smaller subnets, or sudo sysctl -w net.ipv4.neigh.default.gc_thresh3={entries * 4}"
            )
