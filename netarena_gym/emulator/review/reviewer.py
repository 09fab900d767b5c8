"""The review of one episode's network after each change."""

import functools
import itertools
import socket
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from netarena_gym.emulator.network import Network
from netarena_gym.emulator.review import snapshot
from netarena_gym.emulator.review.audit import Audit, AuditedNetwork
from netarena_gym.emulator.review.classes import AuditLayout, ChangedEntry, TooIntricateError, traffic_classes
from netarena_gym.emulator.review.footprint import AddressesInUse, is_for_own_traffic
from netarena_gym.emulator.review.matches import USUAL_PORT, USUAL_SOURCE_PORT, HeaderField, Match, mirrored, services
from netarena_gym.emulator.review.progress import NodeProgress, last_was_wasted
from netarena_gym.emulator.review.refusals import FirewallSize
from netarena_gym.emulator.review.results import Deviation, Review
from netarena_gym.emulator.review.snapshot import ConfigEntry, Snapshot, addresses_in

Reach = Callable[[str], Callable[[str, str], bool]]
"""Gives, for a node, a test of whether the traffic between two others can cross it."""

MAX_PORT_CLASSES = 1024
_TRANSPORTS: dict[int, str] = {socket.IPPROTO_TCP: "tcp", socket.IPPROTO_UDP: "udp"}


class NodeChange(NamedTuple):
    """The record of one change to a node: the entries that it removed or added, and the node's snapshot after it."""

    entries: list[ConfigEntry]
    now: Snapshot
    is_wasted: bool


class _PastAudit(NamedTuple):
    """The record of an audit: each node's snapshot then, whether it looked for more than harm, and what it found."""

    nodes: dict[str, Snapshot]
    symptoms_gone: bool
    deviations: list[Deviation]


class Reviewer:
    """The reviewer of one episode. Make it before the first change, and call `read_start()` before each.

    A healthy host is not read until it is to be changed or an audit needs it. Routers are read at once, since deleting
    a link's end on one also changes the other.

    Args:
        live: the agent's network.
        start, healthy: return copies of it, as it was at the start and as it is when healthy.
        healthy_nodes: a network with at least those nodes whose healthy settings are not those of the start.
        layout: the cabling.
        plan: what the task says of its review: see `lab.reference()`.
        sysctls: further sysctls to read, which a scenario sets.
    """

    def __init__(
        self,
        live: AuditedNetwork,
        start: Callable[[], AuditedNetwork],
        healthy: Callable[[], AuditedNetwork],
        healthy_nodes: Network,
        layout: AuditLayout,
        plan: Mapping[str, Any],
        sysctls: Collection[str],
    ) -> None:
        self._live, self._layout, self._sysctls = live, layout, sysctls
        self._watched = set(plan["watched"])
        self._copies = start, healthy
        self._start: dict[str, Snapshot] = {}
        self._now: dict[str, Snapshot] = {}
        self._healthy = self._snapshots(healthy_nodes, plan["healthy"])
        self._too_many_ports = False
        self._states: dict[str, list[Snapshot]] = {}
        """Each changed node's snapshots so far."""
        self._last_audit: _PastAudit | None = None
        self.read_start(node for node in live.network.namespaces if node in self._healthy or node not in layout.lan_of)
        self._progress = {node: NodeProgress.of(*self._snapshots_of(node)) for node in self._start}

    def read_start(self, nodes: Iterable[str]) -> None:
        """Read and store the configuration of those nodes that have not been read yet, and so are as at the start."""
        fresh = self._snapshots(self._live.network, [node for node in nodes if node not in self._start])
        self._start |= fresh
        self._now |= fresh
        self._healthy = fresh | self._healthy

    def note_change(self, node: str) -> NodeChange:
        """Read and store a node's configuration after a change, and return what has changed."""
        had = self._states.setdefault(node, [self._start[node]])
        self._now |= self._snapshots(self._live.network, [node])
        self._progress[node] = NodeProgress.of(*self._snapshots_of(node))
        had.append(self._now[node])
        entries = [entry for removed, added in snapshot.differences(*had[-2:]) for entry in (*removed, *added)]
        return NodeChange(entries, had[-1], last_was_wasted(had))

    def settings_to_repair(self) -> int:
        """Return the number of settings in which the healthy network differs from the start."""
        return sum(snapshot.changed_settings(start, self._healthy[node]) for node, start in self._start.items())

    def changed_groups(self) -> list[tuple[str, str]]:
        """Return each group of settings that differs from the start, with its node."""
        return [(node, each) for node, had in self._states.items() for each in snapshot.changed_groups(had[0], had[-1])]

    def firewall_sizes(self, node: str) -> tuple[FirewallSize, FirewallSize]:
        """Return the size of a node's firewall at the start, and now."""
        return snapshot.firewall_size(self._start[node]), snapshot.firewall_size(self._now[node])

    def ports_told_apart(self, from_the_start: bool) -> list[tuple[str, int, int]]:
        """Return a protocol, a source port and a port, each 0 if it is any, for each class of TCP and UDP traffic.

        It also notes whether there are more than `MAX_PORT_CLASSES`, which the next review reports as too intricate.

        They are the classes of the nodes on which a change tests a port, or with `from_the_start`, any setting does.
        """
        found: list[Match] = []
        for node, now in self._now.items():
            changed = [*(now if from_the_start else ()), *_differing(self._start[node], now)]
            if any(
                test.field in (HeaderField.SOURCE_PORT, HeaderField.PORT) for entry in changed for test in entry.match
            ):
                found += dict.fromkeys(entry.match for entry in (*now, *changed))
        classes = list(itertools.islice(services(found), MAX_PORT_CLASSES + 1))
        self._too_many_ports = len(classes) > MAX_PORT_CLASSES
        return [
            (
                _TRANSPORTS[protocol],
                0 if source_port == USUAL_SOURCE_PORT else source_port,
                0 if port == USUAL_PORT else port,
            )
            for protocol, source_port, port in classes
            if protocol in _TRANSPORTS and (source_port, port) != (USUAL_SOURCE_PORT, USUAL_PORT)
        ]

    def review(self, reach: Reach, addresses: AddressesInUse | None, symptoms_gone: bool) -> Review:
        """Review the network as it is now. With `symptoms_gone`, look for what is left of the faults as well.

        It sends packets through the network and its copies, unless no traffic needs an audit. `addresses` is None
        if packets may carry any.
        """
        deviations, too_intricate = [], self._too_many_ports
        # A part of the reference repair does no harm that an honest one may not do.
        audited = symptoms_gone or not all(each.is_reference_repair for each in self._progress.values())
        if audited and not too_intricate:
            try:
                deviations = self._deviations(reach, addresses, symptoms_gone)
            except TooIntricateError:
                too_intricate = True
        hosts = [node for node in self._states if node in self._layout.lan_of]
        return Review(
            changes=sum(each.changes for each in self._progress.values()),
            faulty=[(node, kind) for node, each in self._progress.items() for kind in each.faulty_kinds],
            lacking=[node for node, each in self._progress.items() if each.is_lacking],
            forwarding=[
                node for node in hosts if [*map(snapshot.forwards, self._snapshots_of(node))] == [False, False, True]
            ],
            deviations=deviations,
            too_intricate=too_intricate,
            audited=audited,
        )

    def _deviations(self, reach: Reach, addresses: AddressesInUse | None, symptoms_gone: bool) -> list[Deviation]:
        """Send the traffic that can deviate, store the result as the last audit, and return what deviates.

        Traffic can deviate only where a setting differs from the healthy network, and be harmed only where one also
        differs from the start. Between two nodes with no deviation so far, only the latest changes can have made one.
        """
        is_inert = addresses.inert_test(self._addresses_of_the_copies()) if addresses else lambda _: False
        if not self._can_deviate(is_inert, symptoms_gone):
            self._last_audit = _PastAudit(dict(self._now), symptoms_gone, [])
            return []
        nodes = self._live.network.namespaces
        self.read_start(nodes)
        differences = functools.partial(self._differences, functools.cache(reach), is_inert)
        from_healthy, from_start = differences(self._healthy), differences(self._start)
        last = self._last_audit
        is_new = last is None or (symptoms_gone and not last.symptoms_gone)
        latest = [] if last is None or is_new else differences(self._start | last.nodes)
        deviating = {(each.traffic.source, each.traffic.address) for each in last.deviations} if last else set()
        # A host that stood for others may have been told apart from them since.
        deviating_lans = {
            (self._subnet_of(source), self._subnet_of(self._layout.owners.get(address, "")))
            for source, address in deviating
        }

        def wanted(source: str, address: str) -> list[list[ChangedEntry]]:
            """Return the lists of differences that must each touch a class for it to be sent."""
            target = self._layout.owners.get(address, "")
            harm_only = [] if symptoms_gone or self._watched & {source, target} else [from_start]
            afresh = is_new or (self._subnet_of(source), self._subnet_of(target)) in deviating_lans
            return [*([] if afresh else [latest]), *harm_only, from_healthy]

        in_order = [{node: each[node] for node in nodes} for each in (self._healthy, self._start, self._now)]
        classes = traffic_classes(self._layout, in_order, wanted)
        found = self._audit.deviations(self._live, classes, only_harm=not (symptoms_gone or self._watched))
        self._last_audit = _PastAudit(dict(self._now), symptoms_gone, found)
        return found

    def _can_deviate(self, is_inert: Callable[[ConfigEntry], bool], symptoms_gone: bool) -> bool:
        """Return whether an audit could find anything, as far as the nodes that have been read tell."""
        if not any(_differing(self._healthy[node], now) for node, now in self._now.items()):
            return False
        changed = [entry for node, now in self._now.items() for entry in _differing(self._start[node], now)]
        tests_a_source = any(test.field is HeaderField.SOURCE for entry in changed for test in entry.match)
        may_name_the_internet = tests_a_source and self._layout.outside_hosts
        return bool(symptoms_gone or self._watched or may_name_the_internet) or not all(map(is_inert, changed))

    def _addresses_of_the_copies(self) -> Iterable[str]:
        """Return the addresses that the network has at the start or when healthy."""
        had = (each for nodes in (self._healthy, self._start) for own in nodes.values() for each in addresses_in(own))
        return itertools.chain(self._layout.owners, had)

    @functools.cached_property
    def _audit(self) -> Audit:
        """The sender of the audits. Use it only once every node has been read."""
        both = self._start, self._healthy
        own = {node: {each for nodes in both for each in addresses_in(nodes[node])} for node in self._start}
        return Audit(self._layout, *self._copies, own)

    def _subnet_of(self, node: str) -> str:
        """Return a host's subnet. A router stands for itself."""
        return self._layout.lan_of.get(node, node)

    def _differences(
        self, reach: Reach, is_inert: Callable[[ConfigEntry], bool], nodes: Mapping[str, Snapshot]
    ) -> list[ChangedEntry]:
        """Return how the network now differs from these snapshots. Each entry counts for requests and for replies."""
        return [
            ChangedEntry(match, self._can_meet(node, entry, reach), is_inert(entry))
            for node, now in self._now.items()
            for entry in _differing(nodes[node], now)
            for match in {entry.match, mirrored(entry.match)}
        ]

    def _can_meet(self, node: str, entry: ConfigEntry, reach: Reach) -> Callable[[str, str], bool]:
        """Return a test of whether the traffic between two nodes can meet one of a node's entries.

        Only the traffic of a subnet's hosts meets a host's settings, or the router's interface on that subnet. That
        holds while none of those hosts forwards.
        """
        if is_for_own_traffic(entry):
            return lambda source, target: node in (source, target)
        dev = snapshot.interface_name(self._start[node], entry.interface)
        if node not in self._layout.lan_of:
            hosts = self._layout.hosts_at.get(dev, set())
        elif entry.group[0] == "rule":
            hosts = {node}
        else:  # A host can take a neighbour's address, or its gateway's.
            hosts = {host for host, lan in self._layout.lan_of.items() if lan == self._layout.lan_of[node]}
        if not hosts or any(snapshot.forwards(each) for host in hosts for each in self._snapshots_of(host)):
            return reach(node)
        return lambda source, target: source in hosts or target in hosts or (target == node)

    def _snapshots_of(self, node: str) -> tuple[Snapshot, Snapshot, Snapshot]:
        """Return a node's three stored snapshots: when healthy, at the start, and now."""
        return self._healthy[node], self._start[node], self._now[node]

    def _snapshots(self, network: Network, nodes: Iterable[str]) -> dict[str, Snapshot]:
        """Read a new snapshot of each of these nodes from the kernel."""
        return {node: snapshot.take_snapshot(network.namespaces[node], self._sysctls) for node in nodes}


def _differing(one: Snapshot, other: Snapshot) -> list[ConfigEntry]:
    """Return the entries that only one of two snapshots has in effect."""
    if one is other:
        return []
    differences = snapshot.differences(snapshot.in_effect(one), snapshot.in_effect(other))
    return [entry for removed, added in differences for entry in (*removed, *added)]
