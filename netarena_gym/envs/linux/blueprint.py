"""A healthy network under construction: addresses and static routes first, then policy and decoys."""

import functools
import random
from collections import defaultdict
from typing import Any, ClassVar, NamedTuple

from netarena_gym.envs.linux.cabling import OUTSIDE, Cabling
from netarena_gym.envs.linux.intents import Intent
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.settings import Address, Configuration, PolicyRule, Route, Setting, Sysctl
from netarena_gym.netmodel.topology import Port, Segment

POSITION_STEP = 10  # Leaves room between rules for an injected one.
NFT_TABLES = ("fw", "guard", "site", "edge", "base", "acl")


class Way(NamedTuple):
    """A node's way to a neighbour: its own interface, and the neighbour's address and name."""

    dev: str
    via: str
    neighbour: str


class Blueprint:
    """A healthy network while it is generated: its cabling, each node's settings, and its intents.

    It starts with addresses and static routes. The security policy and the decoys are then added to it.
    """

    metrics: ClassVar[tuple[int, ...]] = (0, 0, 20, 100)
    chance_of_a_default_route: ClassVar[float] = 0.7
    foreign_subnet: ClassVar[str | None] = OUTSIDE
    """The subnet whose hosts have no route to private addresses."""

    def __init__(self, rng: random.Random, cabling: Cabling) -> None:
        self.rng = rng
        self.cabling = cabling
        self.intents: list[Intent] = []
        self.open_lans = cabling.inside
        """The site's own subnets, but for one that is shut on purpose."""
        self.quarantined: str | None = None
        """A host that is cut off on purpose, and that later intents leave out."""
        self.metric = rng.choice(self.metrics)
        self.nft_table = rng.choice(NFT_TABLES)
        self.added: dict[str, list[Setting]] = {router: [] for router in cabling.routers}
        """Each node's settings beyond its addresses and static routes."""
        self._ports: defaultdict[str, list[tuple[Segment, Port]]] = defaultdict(list)
        self._neighbours: defaultdict[str, list[Way]] = defaultdict(list)
        self._distances: dict[str, dict[str, int]] = {}
        for segment in cabling.segments:
            self._connect(segment)
        self._routes = {router: self._choose_routes(router) for router in cabling.routers}

    def configuration(self) -> Configuration:
        """Return a frozen copy of each node's settings so far."""
        return {node: (*self._basic_settings[node], *settings) for node, settings in self.added.items()}

    def add(self, node: str, setting: Setting) -> None:
        """Append a setting to a node's."""
        self.added[node].append(setting)

    def add_rule(self, node: str, **fields: Any) -> None:
        """Append a firewall rule."""
        count = (node in self._routes) + len(self._ports[node]) + len(self._routes_of(node)) + len(self.added[node])
        self.add(node, FirewallRule(position=POSITION_STEP * count, **fields))

    def intend(self, sources: list[Segment], target: str, protocol: str = "icmp", **fields: Any) -> None:
        """Add the intent that traffic from these subnets to `target` works or, with `allowed=False`, is blocked."""
        if sources:
            ends = {"sources": [lan.name for lan in sources], "target": target, "without": self.quarantined}
            self.intents.append(Intent.model_validate({**ends, "protocol": protocol, **fields}))

    def any_host(self, lan: Segment) -> Port:
        """Pick a host of a subnet that is not quarantined."""
        return self.rng.choice([port for port in lan.hosts if port.node != self.quarantined])

    def free_priority(self, node: str) -> int:
        """Pick a random priority that none of a node's routing rules has."""
        return free_priority(self.rng, self.added[node])

    def shortest_ways(self, router: str, segment: Segment) -> list[Way]:
        """Return each of a router's ways that leads one hop nearer to `segment`."""
        distances = self._distances.get(segment.name) or self._distances_to(segment)
        own = distances[router]
        return [way for way in self._neighbours[router] if distances[way.neighbour] < own]

    def _connect(self, segment: Segment) -> None:
        """Note a segment's ports with their nodes, and a link's ends as each other's neighbours."""
        for port in segment.ports:
            self.added.setdefault(port.node, [])
            self._ports[port.node].append((segment, port))
        if not segment.switched:
            one, other = segment.ports
            self._neighbours[one.node].append(Way(one.dev, other.address, other.node))
            self._neighbours[other.node].append(Way(other.dev, one.address, one.node))

    def _choose_routes(self, router: str) -> list[tuple[str, Way]]:
        """Return a router's way to every subnet, or perhaps only to anywhere if it has one neighbour."""
        is_a_leaf = len(self._neighbours[router]) == 1 and router != "r0"
        if is_a_leaf and self.rng.random() < self.chance_of_a_default_route:
            return [(ANYWHERE, self._neighbours[router][0])]
        return [
            (segment.subnet, self.rng.choice(ways))  # Each router chooses alone, so paths can be asymmetric.
            for segment in self.cabling.segments
            if (ways := self.shortest_ways(router, segment))
        ]

    def _routes_of(self, node: str) -> list[tuple[str, Way]]:
        """Return the prefix and the way of each of a node's static routes. A host has its default route."""
        if node in self._routes:
            return self._routes[node]
        lans = ((lan.gateway, port) for lan, port in self._ports[node] if lan.name != self.foreign_subnet)
        return [(ANYWHERE, Way(port.dev, gateway.address, gateway.node)) for gateway, port in lans]

    @functools.cached_property
    def _basic_settings(self) -> dict[str, list[Setting]]:
        """Each node's forwarding, addresses and routes. They are made late, since most candidates are thrown away."""
        settings: dict[str, list[Setting]] = {}
        for node in self.added:
            is_router = node in self._routes
            metric = self.metric if is_router else 0
            settings[node] = [
                *([Sysctl(name="ip_forward", on=True)] if is_router else []),
                *(Address(dev=port.dev, cidr=segment.cidr(port), metric=metric) for segment, port in self._ports[node]),
                *(
                    Route(prefix=prefix, via=way.via, dev=way.dev, metric=metric)
                    for prefix, way in self._routes_of(node)
                ),
            ]
        return settings

    def _distances_to(self, segment: Segment) -> dict[str, int]:
        """Work out, store and return each router's distance in hops from a segment."""
        reached = [port.node for port in segment.ports[: 1 if segment.switched else 2]]
        distances = self._distances[segment.name] = dict.fromkeys(reached, 0)
        for router in reached:
            for _, _, neighbour in self._neighbours[router]:
                if neighbour not in distances:
                    distances[neighbour] = distances[router] + 1
                    reached.append(neighbour)
        return distances


def free_priority(rng: random.Random, settings: list[Setting] | tuple[Setting, ...]) -> int:
    """Pick an unused priority for a policy rule. Healthy and faulty rules share one range, so it tells nothing."""
    taken = {setting.priority for setting in settings if isinstance(setting, PolicyRule)}
    return rng.choice([priority for priority in range(100, 1000, 50) if priority not in taken])
