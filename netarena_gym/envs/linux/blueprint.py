"""A healthy network under construction: addresses and static routes first, then policy and decoys."""

import random
from collections import defaultdict
from typing import Any, ClassVar

from netarena_gym.envs.linux.cabling import OUTSIDE, Cabling
from netarena_gym.envs.linux.intents import Intent
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.settings import Address, Configuration, PolicyRule, Route, Setting, Sysctl
from netarena_gym.netmodel.topology import Port, Segment

POSITION_STEP = 10  # Leaves room between rules for an injected one.
NFT_TABLES = ("fw", "guard", "site", "edge", "base", "acl")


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
        self.settings: dict[str, list[Setting]] = {
            router: [Sysctl(name="ip_forward", on=True)] for router in cabling.routers
        }
        self._neighbours: defaultdict[str, list[tuple[Port, Port]]] = defaultdict(list)
        self._distances: dict[str, dict[str, int]] = {}
        for segment in cabling.segments:
            self._assign_addresses(segment)
        for router in cabling.routers:
            self._add_routes(router)

    def configuration(self) -> Configuration:
        """Return a frozen copy of each node's settings so far."""
        return {node: tuple(settings) for node, settings in self.settings.items()}

    def add(self, node: str, setting: Setting) -> None:
        """Append a setting to a node's."""
        self.settings[node].append(setting)

    def add_rule(self, node: str, **fields: Any) -> None:
        """Append a firewall rule."""
        self.add(node, FirewallRule(position=POSITION_STEP * len(self.settings[node]), **fields))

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
        return free_priority(self.rng, self.settings[node])

    def shortest_ways(self, router: str, segment: Segment) -> list[tuple[Port, Port]]:
        """Return the router's port and its neighbour's, for each cable that leads one hop nearer to `segment`."""
        distances = self._distances_to(segment)
        return [way for way in self._neighbours[router] if distances[way[1].node] < distances[router]]

    def _assign_addresses(self, segment: Segment) -> None:
        """Give a segment's ports their addresses, and its hosts their default routes."""
        for port in segment.ports:
            is_host = port.node not in self.cabling.routers
            address = Address(dev=port.dev, cidr=segment.cidr(port), metric=0 if is_host else self.metric)
            self.settings.setdefault(port.node, []).append(address)
            if is_host and segment.name != self.foreign_subnet:
                self.add(port.node, Route(prefix=ANYWHERE, via=segment.gateway.address, dev=port.dev))
        if not segment.switched:
            one, other = segment.ports
            self._neighbours[one.node].append((one, other))
            self._neighbours[other.node].append((other, one))

    def _add_routes(self, router: str) -> None:
        """Give a router a route to every subnet, or a default route if it has one neighbour."""
        is_a_leaf = len(self._neighbours[router]) == 1 and router != "r0"
        if is_a_leaf and self.rng.random() < self.chance_of_a_default_route:
            ours, theirs = self._neighbours[router][0]
            self.add(router, Route(prefix=ANYWHERE, via=theirs.address, dev=ours.dev, metric=self.metric))
            return
        for segment in self.cabling.segments:
            if ways := self.shortest_ways(router, segment):
                ours, theirs = self.rng.choice(ways)  # Each router chooses alone, so paths can be asymmetric.
                self.add(router, Route(prefix=segment.subnet, via=theirs.address, dev=ours.dev, metric=self.metric))

    def _distances_to(self, segment: Segment) -> dict[str, int]:
        """Return each router's distance in hops from a segment."""
        if segment.name not in self._distances:
            reached = [port.node for port in segment.ports[: 1 if segment.switched else 2]]
            distances = self._distances[segment.name] = dict.fromkeys(reached, 0)
            for router in reached:
                for _, theirs in self._neighbours[router]:
                    if theirs.node not in distances:
                        distances[theirs.node] = distances[router] + 1
                        reached.append(theirs.node)
        return self._distances[segment.name]


def free_priority(rng: random.Random, settings: list[Setting] | tuple[Setting, ...]) -> int:
    """Pick an unused priority for a policy rule. Healthy and faulty rules share one range, so it tells nothing."""
    taken = {setting.priority for setting in settings if isinstance(setting, PolicyRule)}
    return rng.choice([priority for priority in range(100, 1000, 50) if priority not in taken])
