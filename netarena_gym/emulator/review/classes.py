"""Splitting all of a network's traffic into classes, each of which every rule and route treats alike."""

import functools
import itertools
import socket
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import Any, NamedTuple

from netarena_gym.emulator.review.matches import (
    ADDRESS_FIELDS,
    ECHO_REQUEST,
    USUAL_PORT,
    USUAL_SOURCE_PORT,
    HeaderField,
    Match,
    Predicate,
    icmp_errors,
    mirrored,
    representatives,
    services,
)
from netarena_gym.emulator.review.results import LOCALHOST, Traffic
from netarena_gym.emulator.review.snapshot import Snapshot, addresses_in
from netarena_gym.netmodel.addresses import span

_SMALL_SIZE, _FULL_SIZE = 64, 1500
_PLAIN_HOST = ("link", "conf", "sysctl", "address", "route", "routing rule")
_CLASSES_ALLOWED, _CLASSES_ALLOWED_FOR_EACH_PAIR = 20_000, 16
_NOT_THE_INTERNET = ("0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3")
_INTERNET = [range(int(a[-1]) + 1, int(b[0])) for a, b in itertools.pairwise(map(IPv4Network, _NOT_THE_INTERNET))]


class TooIntricateError(Exception):
    """The rules tell apart more classes of traffic than an audit may send."""


class ChangedEntry(NamedTuple):
    """The traffic that can be affected by a setting which one of two configurations has and the other lacks."""

    match: Match
    can_affect: Callable[[str, str], bool]
    """Whether the traffic between two nodes can meet the entry."""
    is_inert: bool = False
    """Whether it tests for an address that no node has, and that NAT gives to no packet."""


Wanted = Callable[[str, str], Sequence[Sequence[ChangedEntry]]]
"""Gives lists of differences for a source and an address. A class is wanted if one of each list can apply to it."""


class AuditLayout:
    """A network's cabling, as an audit needs it.

    Args:
        segments: the subnets and links, as plain data.
        outside: the name of the subnet that stands for the Internet, if there is one.
    """

    def __init__(self, segments: Sequence[Mapping[str, Any]], outside: str | None) -> None:
        lans = [segment for segment in segments if segment["switched"]]
        self.lan_of: dict[str, str] = {port["node"]: lan["name"] for lan in lans for port in lan["ports"][1:]}
        self.owners: dict[str, str] = {port["address"]: port["node"] for each in segments for port in each["ports"]}
        self.hosts_at = {lan["ports"][0]["dev"]: {port["node"] for port in lan["ports"][1:]} for lan in lans}
        """For each router's interface on a subnet, the subnet's hosts."""
        ports: Sequence[Mapping[str, str]] = next((lan["ports"] for lan in lans if lan["name"] == outside), [])
        self.outside_hosts = {port["node"] for port in ports[1:]}
        self.outside_addresses: list[str] = [port["address"] for port in ports]
        """The addresses on the outside's subnet, of which the router's is the first."""


def traffic_classes(
    layout: AuditLayout, configurations: Sequence[Mapping[str, Snapshot]], wanted: Wanted
) -> list[Traffic]:
    """Return the traffic that stands for each wanted class, sorted by its source.

    `configurations` has each node's snapshot in the healthy network, at the start, and now.

    Raises:
        TooIntricateError: there are too many.
    """
    healthy, start, now = configurations
    known = {entry for nodes in (healthy, start) for snapshot in nodes.values() for entry in snapshot}
    entries = {entry for nodes in configurations for snapshot in nodes.values() for entry in snapshot}
    # Replies are told apart only for the agent's own entries. That keeps the classes few.
    rules = {*(e.match for e in entries), *(mirrored(e.match) for e in entries - known)}
    rules = {match for match in rules if any(test.field not in ADDRESS_FIELDS for test in match)}
    # The task's own source NAT, if it has an outside, applies only to the traffic that goes there.
    translating = [
        e.match
        for e in entries
        if e.translates and not (e.translates is HeaderField.SOURCE and e in known and layout.outside_hosts)
    ]
    publishing = {e.match for e in entries if e.translates is HeaderField.DESTINATION}
    sources, targets = _ends(layout, configurations)
    allowed = max(_CLASSES_ALLOWED, _CLASSES_ALLOWED_FOR_EACH_PAIR * len(sources) * len(targets))

    @functools.cache
    def takes(match: Match, field: HeaderField, end: str) -> bool:
        """Return whether a match can apply to packets whose source or destination is a node or an address."""
        numbers = sources[end] if end in sources else [span(end)[0]]
        return all(any(map(test.holds, numbers)) for test in match if test.required and test.field is field)

    def between(matches: Iterable[Match], origin: str, address: str) -> Iterator[Match]:
        """Yield the matches that can apply to packets from a node or an address, to an address."""
        return (
            m for m in matches if takes(m, HeaderField.SOURCE, origin) and takes(m, HeaderField.DESTINATION, address)
        )

    classes: list[Traffic] = []
    for source, sender, target, address in _pairs(layout, sources, targets, (e.match for e in entries - known)):
        if address == LOCALHOST and now[source] == healthy[source]:
            continue
        origin = LOCALHOST if address == LOCALHOST else sender or source
        # NAT may give the packets any address, and so lead them past any node.
        is_translated = address in layout.outside_addresses or any(True for _ in between(translating, origin, address))
        groups = []
        for differences in wanted(source, address):
            near = (
                each.match
                for each in differences
                if sender or not each.is_inert
                if each.can_affect(source, target) or (is_translated and target not in layout.lan_of)
            )
            groups.append(_of_services(near if is_translated else between(near, origin, address)))
            for published in between(publishing, origin, address):
                groups[-1] |= {_before_nat(match, published) for match in groups[-1]}
            if not groups[-1]:
                break
        else:
            matches = _of_services(rules if is_translated else between(rules, origin, address))
            classes += (Traffic(source, target, address, *each, sender) for each in _services(matches, *groups))
        if len(classes) > allowed:
            raise TooIntricateError
    return classes


def _pairs(
    layout: AuditLayout, sources: Collection[str], targets: Mapping[str, str], added: Iterable[Match]
) -> Iterator[tuple[str, str, str, str]]:
    """Yield the source, its `Traffic.sender`, the target and its address, for each pair of ends.

    Every node also sends to its own loopback. One host of the outside also sends from each part of the Internet that
    the agent's `added` matches name, since a hole for such an address is open to somebody.
    """
    tests = tuple({test for match in added for test in match if test.field is HeaderField.SOURCE})
    stand_in = next((source for source in sources if source in layout.outside_hosts), None)
    own = next((span(address)[0] for address, target in targets.items() if target == stand_in), 0)
    numbers = representatives([tests], HeaderField.SOURCE, _INTERNET, own)
    named = [str(IPv4Address(number)) for number in numbers if any(test.holds(number) for test in tests)]
    for source in sources:
        yield source, "", source, LOCALHOST
        for sender in ["", *(each for each in named if source == stand_in and each not in layout.owners)]:
            yield from ((source, sender, target, address) for address, target in targets.items() if target != source)


def _before_nat(match: Match, nat: Match) -> Match:
    """Return a match with the ports of a NAT rule in place of its own, since NAT may turn the one into the other."""
    if not any(test.field is HeaderField.PORT for test in match):
        return match
    return (*(t for t in match if t.field is not HeaderField.PORT), *(t for t in nat if t.field is HeaderField.PORT))


def _of_services(matches: Iterable[Match]) -> frozenset[Match]:
    """Return the distinct matches that remain without their address tests. Many pairs of nodes have the same."""
    return frozenset(map(_without_addresses, matches))


@functools.lru_cache(maxsize=4096)
def _without_addresses(match: Match) -> Match:
    """Return one match without its tests of the source and destination addresses."""
    return tuple(test for test in match if test.field not in ADDRESS_FIELDS)


@functools.lru_cache(maxsize=1024)
def _services(matches: frozenset[Match], *wanted: frozenset[Match]) -> list[tuple[int, int, int, int, int]]:
    """Return the protocol, ports, size and ICMP error of each wanted class between two nodes.

    If pings are wanted, they come in two sizes, and the ICMP errors that can answer a datagram are wanted too.
    """
    tested = [*matches.union(*wanted)]
    found = list(itertools.islice(services(tested, *map(list, wanted)), _CLASSES_ALLOWED + 1))
    classes = [(*service, _SMALL_SIZE, 0) for service in found]
    if (ping := (socket.IPPROTO_ICMP, ECHO_REQUEST, 0)) in found:
        datagram = socket.IPPROTO_UDP, USUAL_SOURCE_PORT, USUAL_PORT, _SMALL_SIZE
        classes += [(*ping, _FULL_SIZE, 0), *((*datagram, error) for error in icmp_errors(tested))]
    return classes


def _ends(
    layout: AuditLayout, configurations: Sequence[Mapping[str, Snapshot]]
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
            tests.update(test for entry in entries for test in entry.match if test.field in ADDRESS_FIELDS)
    intervals = {(test.low, test.high) for test in tests}
    chosen: dict[object, str] = {}
    for node, snapshot in healthy.items():
        numbers = [span(address)[0] for address in addresses_in(snapshot)]
        told_by = frozenset((low, high) for low, high in intervals for number in numbers if low <= number <= high)
        settings = frozenset(
            e
            for e in snapshot
            if e.group[0] in ("conf", "sysctl", "routing rule") or (e.group[0] == "route" and not e.implied)
        )
        chosen.setdefault(node if node in special else (layout.lan_of[node], told_by, settings), node)
    sources = {
        node: sorted({span(address)[0] for nodes in configurations for address in addresses_in(nodes[node])})
        for node in chosen.values()
    }
    targets = {address: node for address, node in layout.owners.items() if node in sources}
    return sources, targets | {address: node for node in sources for address in addresses_in(healthy[node])}
