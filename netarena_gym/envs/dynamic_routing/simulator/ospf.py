"""A simulator of OSPF as FRR runs it. Area border routers behave as RFC 3509 describes for Cisco's."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Set

import networkx as nx

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.policy import RouteMap
from netarena_gym.envs.dynamic_routing.simulator.tables import RouteEntry, Routes
from netarena_gym.envs.dynamic_routing.statements import (
    Authentication,
    Cost,
    Hello,
    Key,
    Passive,
    PointToPoint,
    Redistribute,
    RouterId,
    Statement,
    Stub,
)
from netarena_gym.envs.dynamic_routing.wiring import End, Wiring
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.settings import STANDARD_MTU, Mtu

BACKBONE = 0
USUAL_HELLO, USUAL_COST = 10, 10

_Advertisements = list[tuple[str, int, int]]
"""Where a destination is advertised: the router, the area and the cost."""


_Tree = dict[str, tuple[int, frozenset[str]]]
"""The cost and the next hops from one router to each router of an area."""


def concerns_ospf(router: RouterConfig) -> list[object]:
    """Return the items of a router's configuration that its OSPF depends on."""
    has_filters = bool(router.all(Redistribute))
    return [
        item
        for item in router
        if not isinstance(item, Statement) or item.daemons == ("ospfd",) or (has_filters and "ospfd" in item.daemons)
    ]


class Ospf:
    """The converged state of OSPF on all routers. The routes to a prefix are computed when they are first asked for.

    Args:
        wiring: The network's cabling.
        routers: Each router's configuration.
        base: A simulation of the same cabling, whose results are reused where they must be the same.
        changed: The routers whose configurations are not those of `base`.
    """

    def __init__(
        self,
        wiring: Wiring,
        routers: Mapping[str, RouterConfig],
        base: "Ospf | None" = None,
        changed: Set[str] = frozenset(),
    ) -> None:
        self._wiring, self._routers = wiring, routers
        kept = routers.keys() - changed if base else set()
        self._interfaces: dict[str, list[tuple[str, int | None]]] = {
            name: base._interfaces[name] if base and name in kept else self._interfaces_of(name) for name in routers
        }
        self._areas = {name: {a for _, a in own if a is not None} for name, own in self._interfaces.items()}
        self._borders = [name for name, areas in self._areas.items() if BACKBONE in areas and len(areas) > 1]
        self._adjacent: set[End] = {
            end
            for end in wiring.all_ends()
            if (end in base._adjacent if base and end.router in kept and end.peer in kept else self._is_adjacent(end))
        }
        self._on_backbone = {end.router for end in self._adjacent if self._area(end) == BACKBONE}
        self._links: defaultdict[int | None, dict[str, list[tuple[str, int]]]] = defaultdict(dict)
        for end in filter(self._carries_routes, sorted(self._adjacent)):
            cost = routers[end.router].get(Cost, end.dev)
            self._links[self._area(end)].setdefault(end.router, []).append(
                (end.peer, cost.cost if cost else USUAL_COST)
            )
        self._trees: defaultdict[int | None, dict[str, _Tree]] = defaultdict(dict)
        for area, links in self._links.items():
            if base and base._links.get(area) == links:
                self._trees[area] = base._trees[area]
        self._owners = {  # The links' subnets come first, and are skipped.
            prefix: (name, area)
            for name, own in self._interfaces.items()
            for prefix, area in own[len(wiring.ends[name]) :]
        }
        self._routes: dict[str, Routes] = {}

    @property
    def prefixes(self) -> list[str]:
        """Every prefix that OSPF may carry."""
        return [*self._owners, ANYWHERE]

    @property
    def is_nondeterministic(self) -> bool:
        """Whether two routers with the same ID hear of each other, and so keep overwriting each other's LSAs."""
        identities = {name: self._identity(name) for name in self._routers}
        if len(set(identities.values())) == len(identities):
            return False
        domains = nx.connected_components(nx.Graph((end.router, end.peer) for end in self._adjacent))
        return any(len({identities[name] for name in domain}) < len(domain) for domain in domains)

    def routes_to(self, prefix: str) -> Routes:
        """Return the route to a prefix of each router that has learnt one by OSPF."""
        if prefix not in self._routes:
            self._routes[prefix] = self._default_routes() if prefix == ANYWHERE else self._advertised(prefix)
        return self._routes[prefix]

    def _advertised(self, prefix: str) -> Routes:
        """Return the routes to a subnet or a loopback, whose router has it in an area or redistributes it."""
        if prefix not in self._owners:
            return {}
        name, area = self._owners[prefix]
        if area is not None:
            return self._spread([(name, area, 0)], external=False)
        router = self._routers[name]
        redistributed = router.get(Redistribute)
        if not redistributed or not RouteMap(router, redistributed.route_map).permitting_entry(prefix, None):
            return {}
        return self._spread([(name, own, 0) for own in self._areas[name] if not router.get(Stub, own)], external=True)

    def _default_routes(self) -> Routes:
        """Return the default routes that border routers give to their stub areas."""
        defaults = [(b, area, 0) for b in self._borders for area in self._areas[b] if self._routers[b].get(Stub, area)]
        return {name: route for name, route in self._best(defaults).items() if name not in self._borders}

    def _spread(self, adverts: _Advertisements, external: bool) -> dict[str, RouteEntry]:
        """Return each router's route to one destination.

        The route spreads within its area, then through that area's border routers, and then from the backbone into the
        remaining areas.

        `adverts` say where the destination is advertised, and `external` whether it is redistributed.
        """
        routes = self._best(adverts)
        homes = {name: self._home_areas(name, adverts) for name in self._borders if name in routes}
        summaries = self._summaries(routes, homes, external)
        from_backbone = self._best([advert for advert in summaries if advert[1] == BACKBONE])
        connected = {name for name in self._borders if name in self._on_backbone and name not in routes}
        relayed = {name: route for name, route in from_backbone.items() if name in connected}
        summaries += self._summaries(relayed, dict.fromkeys(relayed, frozenset([BACKBONE])), external)
        others = {name: route for name, route in self._best(summaries).items() if name not in connected}
        return others | relayed | routes

    def _home_areas(self, border: str, adverts: _Advertisements) -> Set[int]:
        """Return the areas within which a border router reaches a destination."""
        return {area for advertiser, area, _ in adverts if border in self._tree(advertiser, area)}

    def _summaries(self, routes: Routes, homes: Mapping[str, Set[int]], external: bool) -> _Advertisements:
        """Return what each border router advertises outside its home areas. A stub gets no external route."""
        return [
            (name, area, routes[name].cost)
            for name, home in homes.items()
            for area in self._areas[name] - home
            if not (external and self._routers[name].get(Stub, area))
        ]

    def _best(self, adverts: _Advertisements) -> dict[str, RouteEntry]:
        """Return each router's cheapest route to any of the advertisers, with all equal-cost next hops."""
        routes: dict[str, RouteEntry] = {}
        for advertiser, area, advertised in adverts:
            for name in self._tree(advertiser, area):  # A link that carries routes does so both ways.
                cost, via = self._tree(name, area)[advertiser]
                known = routes.get(name)
                if not known or cost + advertised < known.cost:
                    routes[name] = RouteEntry("ospf", via, cost + advertised)
                elif cost + advertised == known.cost:
                    routes[name] = RouteEntry("ospf", known.via | via, known.cost)
        return routes

    def _tree(self, root: str, area: int) -> _Tree:
        """Return a router's shortest-path tree in an area, by Dijkstra's algorithm."""
        if known := self._trees[area].get(root):
            return known
        tree = self._trees[area][root] = {root: (0, frozenset())}
        links = self._links.get(area, {})
        frontier = [(0, root)]
        while frontier:
            cost, name = heapq.heappop(frontier)
            for peer, step in links.get(name, ()) if cost == tree[name][0] else ():
                via = tree[name][1] or frozenset([peer])
                if peer not in tree or cost + step < tree[peer][0]:
                    tree[peer] = cost + step, via
                    heapq.heappush(frontier, (cost + step, peer))
                elif cost + step == tree[peer][0]:
                    tree[peer] = cost + step, tree[peer][1] | via
        return tree

    def _interfaces_of(self, name: str) -> list[tuple[str, int | None]]:
        """Return the subnet and the area of each of a router's interfaces, with its links first."""
        router = self._routers[name]
        addresses = [
            *((end.subnet, end.address) for end in self._wiring.ends[name]),
            *((lan.subnet, lan.gateway.address) for lan in self._wiring.lans_of[name]),
            (f"{router.loopback}/32", router.loopback),
        ]
        return [(subnet, router.area_of(address)) for subnet, address in addresses]

    def _is_adjacent(self, end: End) -> bool:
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


class V0Ospf(Ospf):
    """The simulator by which the generator accepts and rejects faults, and on which each seed's task therefore depends.

    It differs from FRR in one case. If a fault puts a link of a redistributing router into a second area, it takes that
    area to lose the router's external routes, although the area's border routers still pass them on.
    """

    def _home_areas(self, border: str, adverts: _Advertisements) -> Set[int]:
        """Return every area in which a destination is advertised."""
        return {area for _, area, _ in adverts}
