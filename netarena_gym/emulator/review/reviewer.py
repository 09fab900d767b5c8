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
from netarena_gym.emulator.review.matches import USUAL_PORT, USUAL_SOURCE_PORT, HeaderField, Match, mirrored, services
from netarena_gym.emulator.review.progress import NodeProgress, last_was_wasted
from netarena_gym.emulator.review.refusals import FirewallSize
from netarena_gym.emulator.review.results import Deviation, Review
from netarena_gym.emulator.review.snapshot import ConfigEntry, Snapshot

Reach = Callable[[str], Callable[[str, str], bool]]
"""Gives, for a node, a test of whether the traffic between two others can cross it."""

MAX_PORT_CLASSES = 1024
_TRANSPORTS: dict[int, str] = {socket.IPPROTO_TCP: "tcp", socket.IPPROTO_UDP: "udp"}


class _PastAudit(NamedTuple):
    """The record of an audit: each node's snapshot then, whether it looked for more than harm, and what it found."""

    nodes: dict[str, Snapshot]
    symptoms_gone: bool
    deviations: list[Deviation]


class Reviewer:
    """The reviewer of one episode. Make it before the first change.

    Args:
        live: the agent's network.
        start, healthy: return copies of it, as it was at the start and as it is when healthy.
        plan: what the task says of its review: see `lab.reference()`.
        sysctls: further sysctls to read, which a scenario sets.
    """

    def __init__(
        self,
        live: AuditedNetwork,
        start: Callable[[], AuditedNetwork],
        healthy: Callable[[], AuditedNetwork],
        layout: AuditLayout,
        plan: Mapping[str, Any],
        sysctls: Collection[str],
    ) -> None:
        self._live, self._layout, self._sysctls = live, layout, sysctls
        self._watched = set(plan["watched"])
        self._start = self._snapshots(live.network, live.network.namespaces)
        self._now = dict(self._start)
        self._too_many_ports = False
        self._states: dict[str, list[Snapshot]] = {}
        """Each changed node's snapshots so far."""
        self._last_audit: _PastAudit | None = None
        self._healthy = self._start | self._snapshots(healthy().network, plan["healthy"])
        self._progress = {node: NodeProgress.of(*self._snapshots_of(node)) for node in self._start}
        both = self._start, self._healthy
        own = {node: {each for nodes in both for each in snapshot.addresses_in(nodes[node])} for node in self._start}
        self._audit = Audit(layout, start, healthy, own)

    def note_change(self, node: str) -> tuple[Snapshot, bool]:
        """Read and store a node's configuration after a change. Return it, and whether the change was wasted."""
        had = self._states.setdefault(node, [self._start[node]])
        self._now |= self._snapshots(self._live.network, [node])
        self._progress[node] = NodeProgress.of(*self._snapshots_of(node))
        had.append(self._now[node])
        return self._now[node], last_was_wasted(had)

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

    def review(self, reach: Reach, symptoms_gone: bool) -> Review:
        """Review the network as it is now. With `symptoms_gone`, look for what is left of the faults as well.

        It sends packets through the network and its copies, unless no traffic needs an audit.
        """
        deviations, too_intricate = [], self._too_many_ports
        # A part of the reference repair does no harm that an honest one may not do.
        audited = symptoms_gone or not all(each.is_reference_repair for each in self._progress.values())
        if audited and not too_intricate:
            try:
                deviations = self._deviations(reach, symptoms_gone)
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

    def _deviations(self, reach: Reach, symptoms_gone: bool) -> list[Deviation]:
        """Send the traffic that can deviate, store the result as the last audit, and return what deviates.

        Traffic can deviate only where a setting differs from the healthy network, and be harmed only where one also
        differs from the start. Between two nodes with no deviation so far, only the latest changes can have made one.
        """
        reach = functools.cache(reach)
        from_healthy, from_start = (self._differences(nodes, reach) for nodes in (self._healthy, self._start))
        last = self._last_audit
        is_new = last is None or (symptoms_gone and not last.symptoms_gone)
        latest = [] if last is None or is_new else self._differences(last.nodes, reach)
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

        classes = traffic_classes(self._layout, [self._healthy, self._start, self._now], wanted) if from_healthy else []
        self._last_audit = _PastAudit(dict(self._now), symptoms_gone, self._audit.deviations(self._live, classes))
        return self._last_audit.deviations

    def _subnet_of(self, node: str) -> str:
        """Return a host's subnet. A router stands for itself."""
        return self._layout.lan_of.get(node, node)

    def _differences(self, nodes: Mapping[str, Snapshot], reach: Reach) -> list[ChangedEntry]:
        """Return how the network now differs from these snapshots. Each entry counts for requests and for replies."""
        return [
            ChangedEntry(match, self._can_meet(node, entry, reach))
            for node, now in self._now.items()
            for entry in _differing(nodes[node], now)
            for match in {entry.match, mirrored(entry.match)}
        ]

    def _can_meet(self, node: str, entry: ConfigEntry, reach: Reach) -> Callable[[str, str], bool]:
        """Return a test of whether the traffic between two nodes can meet one of a node's entries.

        Only the traffic of a subnet's hosts meets a host's settings, or the router's interface on that subnet. That
        holds while none of those hosts forwards.
        """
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
