"""Splitting all of a network's traffic into classes, each of which every rule and route treats alike."""

import itertools
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from netarena_gym.emulator.review.conversation import Traffic
from netarena_gym.emulator.review.matches import ECHO_REQUEST, Field, Match, Predicate, mirrored, services
from netarena_gym.emulator.review.snapshot import Entry, Snapshot, addresses_in
from netarena_gym.netmodel.addresses import span

_FULL_SIZE = 1500
_ADDRESS_FIELDS = (Field.SOURCE, Field.DESTINATION)
_PLAIN_HOST = ("link", "conf", "sysctl", "address", "route", "routing rule")
_CLASSES_ALLOWED, _CLASSES_ALLOWED_FOR_EACH_PAIR = 20_000, 16


class TooIntricateError(Exception):
    """The rules tell apart more classes of traffic than an audit may send."""


class Difference(NamedTuple):
    """An entry that one of two configurations has and the other lacks."""

    entry: Entry
    can_affect: Callable[[str, str], bool]
    """Whether traffic between two nodes can cross the entry's node."""


class Layout:
    """A network's cabling, as an audit needs it.

    Args:
        segments: the subnets and links, as plain data.
        outside: the name of the subnet that stands for the Internet, if there is one.
    """

    def __init__(self, segments: Sequence[Mapping[str, Any]], outside: str | None) -> None:
        lans = [segment for segment in segments if segment["switched"]]
        self.lan_of: dict[str, str] = {port["node"]: lan["name"] for lan in lans for port in lan["ports"][1:]}
        self.owners: dict[str, str] = {port["address"]: port["node"] for each in segments for port in each["ports"]}
        self.on_links = {port["address"] for each in segments if not each["switched"] for port in each["ports"]}
        ports: Sequence[Mapping[str, str]] = next((lan["ports"] for lan in lans if lan["name"] == outside), [])
        self.outside_hosts = {port["node"] for port in ports[1:]}
        self.outside_addresses: list[str] = [port["address"] for port in ports]
        """The addresses on the outside's subnet, of which the router's is the first."""


def traffic_classes(
    layout: Layout,
    configurations: Sequence[Mapping[str, Snapshot]],
    wanted: Callable[[str, str], Sequence[Sequence[Difference]]],
) -> list[Traffic]:
    """Return the traffic that stands for each class, sorted by its source.

    Args:
        layout: the cabling.
        configurations: each node's snapshot in the healthy network, at the start, and now.
        wanted: gives lists of differences for a source and a target node. A class is left out unless some difference
            of each list can apply to it.

    Raises:
        TooIntricateError: there are too many.
    """
    healthy, start, _ = configurations
    known = {entry for nodes in (healthy, start) for snapshot in nodes.values() for entry in snapshot}
    entries = {entry for nodes in configurations for snapshot in nodes.values() for entry in snapshot}
    # Replies are told apart only for the agent's own entries. That keeps the classes few.
    rules = {*(e.match for e in entries), *(mirrored(e.match) for e in entries - known)}
    rules = {match for match in rules if any(test.field not in _ADDRESS_FIELDS for test in match)}
    # The task's own source NAT, if it has an outside, applies only to the traffic that goes there.
    translating = [
        e.match
        for e in entries
        if e.translates and not (e.translates is Field.SOURCE and e in known and layout.outside_hosts)
    ]
    sources, targets = _ends(layout, configurations)
    classes: list[Traffic] = []
    allowed = max(_CLASSES_ALLOWED, _CLASSES_ALLOWED_FOR_EACH_PAIR * len(sources) * len(targets))
    for (source, own), (address, target) in itertools.product(sources.items(), targets.items()):
        if source == target:
            continue
        destination = [span(address)[0]]
        is_translated = address in layout.outside_addresses or any(_can_apply(m, own, destination) for m in translating)

        def relevant(
            matches: Iterator[Match],
            ends: tuple[list[int], list[int]] = (own, destination),
            any_address: bool = is_translated,
        ) -> list[Match]:
            return [match for match in matches if any_address or _can_apply(match, *ends)]

        groups = [
            relevant(
                m
                for each in group
                if address in layout.outside_addresses or each.can_affect(source, target)
                for m in (each.entry.match, mirrored(each.entry.match))
            )
            for group in wanted(source, target)
        ]
        if not all(groups):
            continue
        matches = relevant(iter(rules))
        for protocol, source_port, port in services([*matches, *itertools.chain(*groups)], *groups):
            classes.append(Traffic(source, target, address, protocol, source_port, port))
            if (protocol, source_port) == (socket.IPPROTO_ICMP, ECHO_REQUEST):
                classes.append(classes[-1]._replace(size=_FULL_SIZE))
            if len(classes) > allowed:
                raise TooIntricateError
    return classes


def _can_apply(match: Match, sources: Sequence[int], destinations: Sequence[int]) -> bool:
    """Return whether a match can apply to a packet from one of these addresses to one of those."""
    return all(
        any(map(test.holds, sources if test.field is Field.SOURCE else destinations))
        for test in match
        if test.required and test.field in _ADDRESS_FIELDS
    )


def _ends(
    layout: Layout, configurations: Sequence[Mapping[str, Snapshot]]
) -> tuple[dict[str, list[int]], dict[str, str]]:
    """Return the nodes that send, each with the addresses that it may send from, and the addresses that are sent to.

    One host stands for all in its subnet that have the same settings and that no entry tells apart from it.
    """
    healthy = configurations[0]
    special = {
        node
        for node, snapshot in healthy.items()
        if node not in layout.lan_of
        or any(nodes[node] != snapshot for nodes in configurations)
        or any(entry.group[0] not in _PLAIN_HOST for entry in snapshot)
    }
    tests: set[Predicate] = set()
    for nodes in configurations:
        for node, snapshot in nodes.items():
            # A plain host's own address and its local routes single out no one.
            entries = (e for e in snapshot if node in special or not (e.implied or e.group == ("address",)))
            tests.update(test for entry in entries for test in entry.match if test.field in _ADDRESS_FIELDS)
    intervals = {(test.low, test.high) for test in tests}
    chosen: dict[object, str] = {}
    for node, snapshot in healthy.items():
        numbers = [span(address)[0] for address in addresses_in(snapshot)]
        told_by = frozenset((low, high) for low, high in intervals for number in numbers if low <= number <= high)
        settings = frozenset(
            e
            for e in snapshot
            if e.group[0] in ("conf", "sysctl", "routing rule") or (e.group == ("route",) and not e.implied)
        )
        chosen.setdefault(node if node in special else (layout.lan_of[node], told_by, settings), node)
    sources = {
        node: sorted({span(address)[0] for nodes in configurations for address in addresses_in(nodes[node])})
        for node in chosen.values()
    }
    targets = {address: node for address, node in layout.owners.items() if node in sources}
    return sources, targets | {address: node for node in sources for address in addresses_in(healthy[node])}
