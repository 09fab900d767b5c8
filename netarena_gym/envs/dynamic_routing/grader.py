"""The checks of a dynamic-routing task, and their wording as symptoms. They demand what the healthy network does."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

from netarena_gym.core.checks import Check
from netarena_gym.envs.dynamic_routing.simulator.tables import CONNECTED, Paths, Tables
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.intents import Intent, flow
from netarena_gym.envs.linux.symptoms import node_list, node_order, rectangles, spelt_out
from netarena_gym.netmodel.addresses import ANYWHERE, covers, size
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
    """All checks of one network, derived from its healthy routing tables.

    Args:
        wiring: The network's cabling.
        protocol: `ospf` or `bgp`, whichever must carry the hosts' subnets.
        healthy: Each router's routing table in the healthy network.

    Attributes:
        flows: The checks of pings between hosts.
        routes: The checks of the routes that `protocol` gives to each router that has hosts.
        private: The subnets that no other router may learn.
        lan_of: Each host's subnet.
    """

    def __init__(self, wiring: Wiring, protocol: str, healthy: Tables) -> None:
        self.wiring, self._protocol, self._healthy = wiring, protocol, healthy
        self.lan_of = {host.node: lan for lan in wiring.lans.values() for host in lan.hosts}
        known = Counter(prefix for table in healthy.values() for prefix in table)
        self.private = [name for name, lan in wiring.lans.items() if known[lan.subnet] == 1]
        self.flows = [FlowCheck.of(each) for each in self._flows(healthy)]
        self.routes = list(self._routes(healthy))

    def failing(self, tables: Tables) -> frozenset[Check]:
        """Return the checks that fail with these routing tables.

        A ping must be routed over every equal-cost path, so that no verdict depends on the kernel's hash.
        """
        prefixes = set().union(*tables.values())
        subnets = {name: lan.subnet for name, lan in self.wiring.lans.items()}
        parts = {name: [p for p in prefixes if covers(own, p) and size(p) < size(own)] for name, own in subnets.items()}
        # A default route or an aggregate that the healthy network lacks is no repair, so paths may not use it.
        specific = set(subnets.values()).union(*parts.values())
        usable = {
            router: {prefix: table[prefix] for prefix in table if prefix in specific or prefix in self._healthy[router]}
            for router, table in tables.items()
        }
        paths = self.paths(usable)

        def is_routed(ping: Flow) -> bool:
            """Return whether an allowed ping is always routed both ways, or a denied one never gets there."""
            source, target = self._router_of(ping.source), self._router_of(ping.target)
            if not ping.allowed:
                return source not in paths[ping.target].sometimes
            return source in paths[ping.target].always and target in paths[ping.source].always

        def holds(check: RouteCheck) -> bool:
            """Return whether a router's table meets a check's demand for one subnet."""
            table = tables[check.router]
            if check.demand is Demand.WHOLE:
                return not any(part in table for part in parts[check.lan])
            route = table.get(subnets[check.lan])
            if route is None or check.demand is Demand.IGNORE:
                return route is None and check.demand is Demand.IGNORE
            return route.protocol == self._protocol and (check.demand is Demand.LEARN or route.via == check.via)

        lost = [check for check in self.flows if not is_routed(check.flow)]
        return frozenset([*lost, *(check for check in self.routes if not holds(check))])

    def paths(self, tables: Tables) -> dict[str, Paths]:
        """Return, for each host, where these tables send its packets."""
        return {host: Paths(tables, lan.port(host).address, lan.gateway.node) for host, lan in self.lan_of.items()}

    def _flows(self, healthy: Tables) -> Iterator[Flow]:
        """Yield the pings that must work and those that must be blocked. One that arrives by chance is neither."""
        paths = self.paths(healthy)
        for source, ours in self.lan_of.items():
            for target, theirs in self.lan_of.items():
                near, far = ours.gateway.node, theirs.gateway.node
                works = near in paths[target].always and far in paths[source].always
                by_chance = near != far and (ours.name in self.private or theirs.name in self.private)
                if source != target and ((works and not by_chance) or near not in paths[target].sometimes):
                    yield flow(_PINGS[works], ours.port(source), theirs.port(target))

    def _routes(self, healthy: Tables) -> Iterator[RouteCheck]:
        """Yield the route checks of each router that has hosts, for each subnet."""
        for router in (router for router, lans in self.wiring.lans_of.items() if lans):
            for name, lan in self.wiring.lans.items():
                yield RouteCheck.of(router, Demand.WHOLE, name)
                route = healthy[router].get(lan.subnet)
                if route is None and (name in self.private or ANYWHERE not in healthy[router]):
                    yield RouteCheck.of(router, Demand.IGNORE, name)
                elif route and route.protocol != CONNECTED:
                    yield RouteCheck.of(router, Demand.LEARN, name)
                    if len(self.wiring.ends[router]) > 1:
                        yield RouteCheck.of(router, Demand.PREFER, name, route.via)

    def _router_of(self, host: str) -> str:
        """Return the name of the router of a host's subnet."""
        return self.lan_of[host].gateway.node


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
