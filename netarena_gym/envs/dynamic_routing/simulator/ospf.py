"""A simulator of OSPF as FRR runs it. Area border routers behave as RFC 3509 describes for Cisco's."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping

import networkx as nx

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.policy import permitting_entry
from netarena_gym.envs.dynamic_routing.simulator.tables import RouteEntry, Table
from netarena_gym.envs.dynamic_routing.statements import (
    Authentication,
    Cost,
    Hello,
    Key,
    Passive,
    PointToPoint,
    Redistribute,
    RouterId,
    Stub,
)
from netarena_gym.envs.dynamic_routing.wiring import End, Wiring
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.settings import STANDARD_MTU, Mtu

BACKBONE = 0
USUAL_HELLO, USUAL_COST = 10, 10

_Advertisements = list[tuple[str, int, int]]
"""Where a destination is advertised: the router, the area and the cost."""


class Ospf:
    """The converged state of OSPF on all routers: their adjacencies, and their shortest-path trees in each area."""

    def __init__(self, wiring: Wiring, routers: Mapping[str, RouterConfig]) -> None:
        self._wiring, self._routers = wiring, routers
        self._areas = {name: {a for _, a in self._interfaces(name) if a is not None} for name in routers}
        self._borders = [name for name, areas in self._areas.items() if BACKBONE in areas and len(areas) > 1]
        self._adjacent = [end for end in wiring.all_ends() if self._forms_adjacency(end)]
        self._on_backbone = {end.router for end in self._adjacent if self._area(end) == BACKBONE}
        self._links: defaultdict[tuple[str, int | None], list[tuple[str, int]]] = defaultdict(list)
        for end in filter(self._carries_routes, self._adjacent):
            cost = routers[end.router].get(Cost, end.dev)
            self._links[end.router, self._area(end)].append((end.peer, cost.cost if cost else USUAL_COST))
        self._trees = {(name, area): self._tree(name, area) for name, areas in self._areas.items() for area in areas}

    @property
    def is_nondeterministic(self) -> bool:
        """Whether two routers with the same ID hear of each other, and so keep overwriting each other's LSAs."""
        identities = {name: self._identity(name) for name in self._routers}
        if len(set(identities.values())) == len(identities):
            return False
        domains = nx.connected_components(nx.Graph((end.router, end.peer) for end in self._adjacent))
        return any(len({identities[name] for name in domain}) < len(domain) for domain in domains)

    def tables(self) -> dict[str, Table]:
        """Return the routes that each router has learnt by OSPF."""
        tables: dict[str, Table] = {name: {} for name in self._routers}
        for name, router in self._routers.items():
            redistributed = router.get(Redistribute)
            for prefix, area in self._interfaces(name)[len(self._wiring.ends[name]) :]:  # Skip the links' subnets.
                if area is not None:
                    routes = self._spread([(name, area, 0)], external=False)
                elif redistributed and permitting_entry(router, redistributed.route_map, prefix, None):
                    adverts = [(name, own, 0) for own in self._areas[name] if not router.get(Stub, own)]
                    routes = self._spread(adverts, external=True)
                else:
                    continue
                for learner, route in routes.items():
                    tables[learner][prefix] = route
        defaults = [(b, area, 0) for b in self._borders for area in self._areas[b] if self._routers[b].get(Stub, area)]
        for name in self._routers.keys() - self._borders:
            if default := self._best(name, defaults):
                tables[name][ANYWHERE] = default
        return tables

    def _spread(self, adverts: _Advertisements, external: bool) -> dict[str, RouteEntry]:
        """Return each router's route to one destination.

        The route spreads within its area, then through that area's border routers, and then from the backbone into the
        remaining areas.

        `adverts` say where the destination is advertised, and `external` whether it is redistributed.
        """
        routes = {name: route for name in self._routers if (route := self._best(name, adverts))}
        home = {area for _, area, _ in adverts}
        summaries = self._summaries(routes, (name for name in self._borders if name in routes), home, external)
        from_backbone = [advert for advert in summaries if advert[1] == BACKBONE]
        connected = [name for name in self._borders if name in self._on_backbone and name not in routes]
        relayed = {name: route for name in connected if (route := self._best(name, from_backbone))}
        summaries += self._summaries(relayed, relayed, {BACKBONE}, external)
        others = [name for name in self._routers if name not in routes and name not in connected]
        return {**routes, **relayed, **{name: route for name in others if (route := self._best(name, summaries))}}

    def _summaries(self, routes: Table, borders: Iterable[str], home: set[int], external: bool) -> _Advertisements:
        """Return what these border routers advertise into their areas outside `home`. A stub gets no external route."""
        return [
            (name, area, routes[name].cost)
            for name in borders
            for area in self._areas[name] - home
            if not (external and self._routers[name].get(Stub, area))
        ]

    def _best(self, name: str, adverts: _Advertisements) -> RouteEntry | None:
        """Return a router's cheapest route to any of the advertisers, with all equal-cost next hops."""
        ways = [
            (way[0] + cost, way[1])
            for advertiser, area, cost in adverts
            if (way := self._trees.get((name, area), {}).get(advertiser))
        ]
        if not ways:
            return None
        least = min(cost for cost, _ in ways)
        return RouteEntry("ospf", frozenset().union(*(via for cost, via in ways if cost == least)), least)

    def _tree(self, root: str, area: int) -> dict[str, tuple[int, frozenset[str]]]:
        """Return the cost and the next hops from `root` to each router of the area, by Dijkstra's algorithm."""
        tree: dict[str, tuple[int, frozenset[str]]] = {root: (0, frozenset())}
        frontier = [(0, root)]
        while frontier:
            cost, name = heapq.heappop(frontier)
            for peer, step in self._links[name, area] if cost == tree[name][0] else ():
                via = tree[name][1] or frozenset([peer])
                if peer not in tree or cost + step < tree[peer][0]:
                    tree[peer] = cost + step, via
                    heapq.heappush(frontier, (cost + step, peer))
                elif cost + step == tree[peer][0]:
                    tree[peer] = cost + step, tree[peer][1] | via
        return tree

    def _interfaces(self, name: str) -> list[tuple[str, int | None]]:
        """Return the subnet and the area of each of a router's interfaces, with its links first."""
        router = self._routers[name]
        addresses = [
            *((end.subnet, end.address) for end in self._wiring.ends[name]),
            *((lan.subnet, lan.gateway.address) for lan in self._wiring.lans_of[name]),
            (f"{router.loopback}/32", router.loopback),
        ]
        return [(subnet, router.area_of(address)) for subnet, address in addresses]

    def _forms_adjacency(self, end: End) -> bool:
        """Return whether the two ends of a link agree on its parameters, and have different router IDs."""
        near = self._link_parameters(end.router, end.dev, end.address)
        far = self._link_parameters(end.peer, end.peer_dev, end.peer_address)
        return near is not None and near == far and self._identity(end.router) != self._identity(end.peer)

    def _link_parameters(self, name: str, dev: str, address: str) -> object:
        """Return what both ends of a link must agree on, or None if this end sends no hellos."""
        router = self._routers[name]
        if (area := router.area_of(address)) is None or router.get(Passive, dev):
            return None
        hello, mtu, key = router.get(Hello, dev), router.get(Mtu, dev), router.get(Key, dev)
        secret = (key.key if key else "") if router.get(Authentication, dev) else None
        sizes = hello.seconds if hello else USUAL_HELLO, mtu.size if mtu else STANDARD_MTU
        return area, router.get(Stub, area), sizes, secret

    def _carries_routes(self, end: End) -> bool:
        """Return whether both ends have the same network type. If not, they are adjacent but route nothing."""
        near, far = self._routers[end.router], self._routers[end.peer]
        return bool(near.get(PointToPoint, end.dev)) == bool(far.get(PointToPoint, end.peer_dev))

    def _area(self, end: End) -> int | None:
        """Return the OSPF area of one end of a link, or None if OSPF does not run on it."""
        return self._routers[end.router].area_of(end.address)

    def _identity(self, name: str) -> str:
        """Return a router's OSPF router ID."""
        chosen = self._routers[name].get(RouterId)
        return chosen.address if chosen else self._routers[name].loopback
