"""The checks of a dynamic-routing task, and their wording as symptoms. They demand what the healthy network does."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum

from netarena_gym.core.checks import Check
from netarena_gym.envs.dynamic_routing.simulator.network import RoutingSimulator
from netarena_gym.envs.dynamic_routing.simulator.tables import CONNECTED, Paths, RouteEntry, Routes, Tables, by_prefix
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.intents import Intent, flow
from netarena_gym.envs.linux.symptoms import node_list, node_order, rectangles, spelt_out
from netarena_gym.netmodel.addresses import ANYWHERE, covers, size, span
from netarena_gym.netmodel.flows import Flow, FlowCheck

_PINGS = {allowed: Intent(sources=(), target="any", protocol="icmp", allowed=allowed) for allowed in (True, False)}


class Demand(Enum):
    """What a route check demands of a router about a subnet. Each value is the demand's wording in a symptom."""

    LEARN = "must learn"
    PREFER = "must reach"
    IGNORE = "must not learn"
    WHOLE = "must not learn a part of"


@dataclass(frozen=True, eq=False)
class RouteCheck(Check):
    """The check that one router learns, or does not learn, one subnet as it should."""

    router: str
    demand: Demand
    lan: str
    via: frozenset[str]
    """The next-hop routers that `Demand.PREFER` requires."""

    @classmethod
    def of(cls, router: str, demand: Demand, lan: str, via: frozenset[str] = frozenset()) -> "RouteCheck":
        """Build the check, with its text."""
        text = _sentence([router], demand, [lan], via)
        return cls("route", (router, *spelt_out(via)), text, router, demand, lan, via)

    @property
    def allowed(self) -> bool:
        """Whether the check requires a route, as opposed to forbidding one."""
        return self.demand in (Demand.LEARN, Demand.PREFER)


class RoutingChecks:
    """All checks of one network, derived from its healthy routes.

    Args:
        wiring: The network's cabling.
        protocol: `ospf` or `bgp`, whichever must carry the hosts' subnets.
        healthy: A simulation of the healthy network.

    Attributes:
        lan_of: Each host's subnet.
    """

    def __init__(self, wiring: Wiring, protocol: str, healthy: RoutingSimulator) -> None:
        self.wiring, self._protocol, self._healthy = wiring, protocol, healthy
        self.lan_of = {host.node: lan for lan in wiring.lans.values() for host in lan.hosts}
        self._judged = [router for router, lans in wiring.lans_of.items() if lans]
        self._demands: dict[str, list[tuple[str, Demand, frozenset[str]]]] = {}

    @functools.cached_property
    def private(self) -> list[str]:
        """The subnets that no other router may learn."""
        return [name for name, lan in self.wiring.lans.items() if len(self._healthy.routes_to(lan.subnet)) == 1]

    @functools.cached_property
    def flows(self) -> list[FlowCheck]:
        """The checks of pings between hosts."""
        return [FlowCheck.of(each) for each in self._flows()]

    @functools.cached_property
    def routes(self) -> list[RouteCheck]:
        """The checks of the routes that the protocol gives to each router that has hosts."""
        lans = self.wiring.lans
        whole = [RouteCheck.of(router, Demand.WHOLE, lan) for router in self._judged for lan in lans]
        return whole + [RouteCheck.of(r, demand, lan, via) for lan in lans for r, demand, via in self._demands_on(lan)]

    def failing(self, tables: Tables) -> frozenset[Check]:
        """Return the checks that fail with these routing tables.

        A ping must be routed over every equal-cost path, so that no verdict depends on the kernel's hash.
        """
        routes = by_prefix(tables)
        subnets = {name: lan.subnet for name, lan in self.wiring.lans.items()}
        parts = {name: [p for p in routes if covers(own, p) and size(p) < size(own)] for name, own in subnets.items()}
        # A default route or an aggregate that the healthy network lacks is no repair, so paths may not use it.
        usable = dict(routes)
        for prefix in routes.keys() - set(subnets.values()).union(*parts.values()):
            healthy = self._healthy.routes_to(prefix)
            usable[prefix] = {router: route for router, route in routes[prefix].items() if router in healthy}
        paths, router_of = self._paths(usable), {host: lan.gateway.node for host, lan in self.lan_of.items()}

        def is_routed(ping: Flow) -> bool:
            """Return whether an allowed ping is always routed both ways, or a denied one never gets there."""
            source, target = router_of[ping.source], router_of[ping.target]
            if not ping.allowed:
                return source not in paths[ping.target].sometimes
            return source in paths[ping.target].always and target in paths[ping.source].always

        lost: list[Check] = [check for check in self.flows if not is_routed(check.flow)]
        for lan, subnet in subnets.items():
            unmet = self.unmet_demands(lan, routes.get(subnet, {}))
            lost += (RouteCheck.of(router, demand, lan, via) for router, demand, via in unmet)
            split = {router for part in parts[lan] for router in routes[part]}
            lost += (RouteCheck.of(router, Demand.WHOLE, lan) for router in split.intersection(self._judged))
        return frozenset(lost)

    def unmet_demands(self, lan: str, routes: Routes) -> list[tuple[str, Demand, frozenset[str]]]:
        """Return the router, the demand and the next hops of each check that fails with these routes to one subnet."""

        def holds(route: RouteEntry | None, demand: Demand, via: frozenset[str]) -> bool:
            """Return whether a router's route, or its lack of one, meets a demand."""
            if route is None or demand is Demand.IGNORE:
                return route is None and demand is Demand.IGNORE
            return route.protocol == self._protocol and (demand is Demand.LEARN or route.via == via)

        return [(r, demand, via) for r, demand, via in self._demands_on(lan) if not holds(routes.get(r), demand, via)]

    def paths(self, tables: Tables) -> dict[str, Paths]:
        """Return, for each host, where these tables send its packets."""
        return self._paths(by_prefix(tables))

    def _paths(self, routes: Mapping[str, Routes]) -> dict[str, Paths]:
        """Return, for each host, where the routes to these prefixes send its packets."""
        prefixes = sorted(routes, key=lambda prefix: span(prefix)[1])
        paths = {}
        for host, lan in self.lan_of.items():
            address = lan.port(host).address
            paths[host] = Paths((routes[each] for each in prefixes if covers(each, address)), lan.gateway.node)
        return paths

    def _flows(self) -> Iterator[Flow]:
        """Yield the pings that must work and those that must be blocked. One that arrives by chance is neither."""
        paths = self.paths(self._healthy.tables)
        hosts = [(lan.port(host), lan.gateway.node, lan.name in self.private) for host, lan in self.lan_of.items()]
        for source, near, ours_is_private in hosts:
            for target, far, theirs_is_private in hosts:
                works = near in paths[target.node].always and far in paths[source.node].always
                by_chance = near != far and (ours_is_private or theirs_is_private)
                if source is not target and ((works and not by_chance) or near not in paths[target.node].sometimes):
                    yield flow(_PINGS[works], source, target)

    def _demands_on(self, lan: str) -> list[tuple[str, Demand, frozenset[str]]]:
        """Return what each router that has hosts must do about the route to one subnet."""
        if lan not in self._demands:
            healthy, defaults = (self._healthy.routes_to(p) for p in (self.wiring.lans[lan].subnet, ANYWHERE))
            demands = self._demands[lan] = []
            for router in self._judged:
                route = healthy.get(router)
                if route is None and (len(healthy) == 1 or router not in defaults):
                    demands.append((router, Demand.IGNORE, frozenset()))
                elif route and route.protocol != CONNECTED:
                    demands.append((router, Demand.LEARN, frozenset()))
                    if len(self.wiring.ends[router]) > 1:
                        demands.append((router, Demand.PREFER, route.via))
        return self._demands[lan]


def describe(checks: Iterable[RouteCheck]) -> list[str]:
    """Word failing route checks as symptoms, with one line for the routers that have the same problem.

    A route that is missing is not also said to have the wrong next hop.
    """
    pairs: defaultdict[tuple[Demand, frozenset[str]], set[tuple[str, str]]] = defaultdict(set)
    for check in checks:
        pairs[check.demand, check.via].add((check.router, check.lan))
    missing = pairs.get((Demand.LEARN, frozenset()), set())
    order = sorted(pairs, key=lambda key: (list(Demand).index(key[0]), sorted(map(node_order, key[1]))))
    return [
        _sentence(routers, demand, lans, via)
        for demand, via in order
        for routers, lans in rectangles(pairs[demand, via] - (missing if demand is Demand.PREFER else set()))
    ]


def _sentence(routers: Iterable[str], demand: Demand, lans: Iterable[str], via: frozenset[str]) -> str:
    """Return one symptom, such as `r2 must reach lan1,lan3 via r0`."""
    return f"{node_list(routers)} {demand.value} {node_list(lans)}" + (f" via {node_list(via)}" if via else "")
