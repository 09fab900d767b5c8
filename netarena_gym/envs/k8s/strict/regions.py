"""Exact sets of connections among all the Pods that could ever exist, whatever their labels and namespaces.

A region limits some dimensions, such as one label of the source, each to a set of values. The rest are free. Every
entry of a policy is a few regions, so questions about future Pods are questions of whether regions cover one another.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from netarena_gym.envs.k8s.model.application import Workload
from netarena_gym.envs.k8s.model.outside import network
from netarena_gym.envs.k8s.model.policy import EVERYTHING, NAMESPACE_LABEL, IpBlock, Selector
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, LAST_PORT, NO_PORTS, Ports
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.strict.entries import IsolatedPods, RuleEntry

Dimension = tuple[str, str, str]
"""An end of the connection, a property of that end, and a label's key if the property is a label."""
Region = dict[Dimension, Any]
"""The values of each limited dimension: `Ports` for ports and addresses, which are ranges, and else `Values`."""

_SUBJECT = {"ingress": "destination", "egress": "source"}
_PEER = {"ingress": "source", "egress": "destination"}
_NEW_NAMESPACE, _NO_POD = "(new)", "(address)"  # Places where an end can be, beside the namespaces that exist.
_PORT: Dimension = ("destination", "port", "")
_COMPARISONS_PER_DIFFERENCE = 10


@dataclass(frozen=True, slots=True)
class Values:
    """A set of texts: those listed or, if it is inverted, all others. None stands for a label that is absent."""

    listed: frozenset[str | None]
    inverted: bool = False

    def __bool__(self) -> bool:
        return self.inverted or bool(self.listed)

    def __and__(self, other: "Values") -> "Values":
        if self.inverted:
            return Values(self.listed | other.listed, True) if other.inverted else Values(other.listed - self.listed)
        return Values(self.listed - other.listed if other.inverted else self.listed & other.listed)

    def __sub__(self, other: "Values") -> "Values":
        return self & Values(other.listed, not other.inverted)


def _all_values(dimension: Dimension) -> Ports | Values:
    """Return every value that a dimension can have, which is what a region that does not limit it allows."""
    return {"port": ALL_PORTS, "address": Ports((0, 2**32))}.get(dimension[1], Values(frozenset(), inverted=True))


def overlap(one: Region, other: Region) -> bool:
    """Return whether two regions share a connection."""
    return all(values & other[dimension] for dimension, values in one.items() if dimension in other)


def intersections(ones: Iterable[Region], others: Sequence[Region]) -> list[Region]:
    """Return the connections that are both in `ones` and in `others`."""
    return [
        {**one, **other, **{dimension: one[dimension] & other[dimension] for dimension in one.keys() & other.keys()}}
        for one in ones
        for other in others
        if overlap(one, other)
    ]


class SearchLimitError(Exception):
    """A search has reached its limit of work."""


class Search:
    """Subtracts regions, within a limit of work, since selectors can be written to make that take exponential time.

    Args:
        comparisons: The limit: how many comparisons of regions may be made before `SearchLimitError` is raised.
    """

    def __init__(self, comparisons: int) -> None:
        self._left = comparisons

    def touching(self, region: Region, others: Sequence[Region]) -> list[Region]:
        """Return those of `others` that overlap a region. It spends work, and may raise `SearchLimitError`."""
        self._left -= len(others) + 1
        if self._left < 0:
            raise SearchLimitError
        return [other for other in others if overlap(region, other)]

    def uncovered(self, region: Region, covers: Sequence[Region]) -> Iterator[Region]:
        """Yield the parts of a region that lie in none of `covers`. It spends work, as `touching()` does."""
        pending = [(region, covers)]
        while pending:
            part, covers = pending.pop()
            if covers := self.touching(part, covers):
                self._left -= _COMPARISONS_PER_DIFFERENCE * len(covers)
                pending += [(rest, covers) for rest in min((_difference(part, cover) for cover in covers), key=len)]
            else:
                yield part


def _difference(region: Region, cover: Region) -> list[Region]:
    """Return disjoint regions that make up what a region has outside a cover that overlaps it."""
    parts, inside = [], dict(region)
    for dimension, values in cover.items():
        own = inside.get(dimension) or _all_values(dimension)
        if rest := own - values:
            parts.append({**inside, dimension: rest})
            inside[dimension] = own & values
    return parts


class Regions:
    """Turns the scopes and entries of one application's policies into regions."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._names = _naming_labels(list(inventory.workloads.values()))
        self._known: dict[tuple[RuleEntry, bool], list[Region]] = {}

    def isolated(self, scope: IsolatedPods) -> list[Region]:
        """Return the connections that a scope governs."""
        return self._pods(_SUBJECT[scope.direction], scope.namespace, scope.selector)

    def allowed(self, entry: RuleEntry, *, with_replicas: bool = False) -> list[Region]:
        """Return the connections that an entry allows.

        With `with_replicas`, a selector that selects a workload also takes in every Pod that bears its name.
        """
        if (entry, with_replicas) not in self._known:
            subjects, peers = self.isolated(entry.scope), self._peers(entry)
            if with_replicas:
                subjects += self.replicas(_SUBJECT[entry.scope.direction], entry.scope.subjects(self._inventory))
                peers += self.replicas(_PEER[entry.scope.direction], entry.peers(self._inventory) if entry.peer else ())
            ports = self._ports(entry)
            self._known[entry, with_replicas] = [{**one, **other, _PORT: ports} for one in subjects for other in peers]
        return self._known[entry, with_replicas]

    def replicas(self, end: str, keys: Iterable[str]) -> list[Region]:
        """Return the connections whose `end` is a Pod that bears the name of one of these workloads."""
        regions: list[Region] = []
        names: dict[tuple[str, str], set[str | None]] = {}
        for workload in map(self._inventory.workloads.__getitem__, keys):
            for key in self._names[workload.key]:
                names.setdefault((workload.namespace, key), set()).add(workload.labels[key])
            if workload.labels and not self._names[workload.key]:
                regions += self._pods(end, workload.namespace, Selector(match_labels=workload.labels))
        for (namespace, key), values in names.items():
            regions.append({(end, "label", key): Values(frozenset(values)), **_place(end, namespace)})
        return regions

    def _peers(self, entry: RuleEntry) -> list[Region]:
        """Return the connections whose far end is one that an entry's peer selects."""
        end, peer = _PEER[entry.scope.direction], entry.peer
        if peer is None:
            return [{}]
        if peer.ip_block:
            addresses = _addresses(peer.ip_block)
            return [{**_place(end, _NO_POD), (end, "address", ""): addresses}] if addresses else []
        return self._pods(end, peer.namespace_selector or entry.scope.namespace, peer.pod_selector or EVERYTHING)

    def _pods(self, end: str, where: str | Selector, pods: Selector) -> list[Region]:
        """Return the connections whose `end` is a Pod that `pods` selects, in a namespace that `where` stands for."""
        if isinstance(where, str):
            places = [_place(end, where)]
        else:
            taken = Values(frozenset([None, *self._inventory.namespaces_matching(EVERYTHING)]), inverted=True)
            new = {**_place(end, _NEW_NAMESPACE), (end, "namespace label", NAMESPACE_LABEL): taken}
            places = intersections([new], _labels(end, "namespace label", where))
            if existing := self._inventory.namespaces_matching(where):
                places.append(_place(end, *existing))
        return intersections(_labels(end, "label", pods), places)

    def _ports(self, entry: RuleEntry) -> Ports:
        """Return an entry's ports. A name has the numbers that workloads give it, or any number if none does."""
        if (port := entry.port) is None:
            return ALL_PORTS
        if isinstance(port.port, int):
            return Ports.of(port.protocol, port.port, port.end_port)
        ports = NO_PORTS
        for number in entry.port_numbers(self._inventory):
            ports |= Ports.of(port.protocol, number)
        return ports or Ports.of(port.protocol, 1, LAST_PORT)


def _place(end: str, *places: str) -> Region:
    """Return the connections whose `end` is in one of these namespaces, or other places."""
    return {(end, "place", ""): Values(frozenset(places))}


def _labels(end: str, kind: str, selector: Selector) -> list[Region]:
    """Return the one region in which an end's labels match a selector, or none if the selector contradicts itself."""
    region: Region = {(end, kind, key): Values(frozenset([value])) for key, value in selector.match_labels.items()}
    for each in selector.match_expressions:
        values = Values(frozenset(each.values or [None]), inverted=each.operator in ("NotIn", "Exists"))
        region[end, kind, each.key] = values & region.get((end, kind, each.key), values)
    return [region] if all(region.values()) else []


def _addresses(block: IpBlock) -> Ports:
    """Return the IPv4 addresses of a block, as ranges of numbers."""
    networks = map(network, (block.cidr, *block.excepted))
    whole, *holes = (Ports((int(each[0]), int(each[-1]) + 1)) if each else NO_PORTS for each in networks)
    for hole in holes:
        whole -= hole
    return whole


def _naming_labels(workloads: Sequence[Workload]) -> dict[str, list[str]]:
    """Return the keys of the labels that name each workload, such as `app`, and not those that class it, as `tier`.

    A name is a label that no neighbour has. Its key never repeats a value, or else has the most values of any such.
    """
    bearers = Counter((w.namespace, *label) for w in workloads for label in w.labels.items())
    variety = Counter((namespace, key) for namespace, key, _ in bearers)
    repeating = {(namespace, key) for (namespace, key, _), count in bearers.items() if count > 1}
    names = {}
    for each in workloads:
        own = [(each.namespace, key) for key, value in each.labels.items() if bearers[each.namespace, key, value] == 1]
        most = max((variety[label] for label in own), default=0)
        names[each.key] = [label[1] for label in own if label not in repeating or variety[label] == most]
    return names
