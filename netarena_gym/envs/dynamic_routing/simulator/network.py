"""The simulator of a whole network, which combines OSPF, BGP and connected routes."""

import functools
from collections.abc import Mapping

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.bgp import BgpNetwork
from netarena_gym.envs.dynamic_routing.simulator.ospf import Ospf, concerns_ospf
from netarena_gym.envs.dynamic_routing.simulator.tables import CONNECTED, RouteEntry, Routes, Table, Tables
from netarena_gym.envs.dynamic_routing.wiring import Wiring


class RoutingSimulator:
    """The converged routes of all routers: to hosts' subnets and to loopbacks, and default routes.

    A prefix is simulated only when it is asked for, since the generator rejects most faults after one or two.

    Args:
        wiring: The network's cabling.
        routers: Each router's configuration.
        base: A simulation of the same network with a few other configurations, whose work is reused. The routers that
            are unchanged must be the same objects, and no loopback or `Bgp` statement may differ.
        ospf: The simulator of OSPF, which must be that of `base`.
    """

    def __init__(
        self,
        wiring: Wiring,
        routers: Mapping[str, RouterConfig],
        base: "RoutingSimulator | None" = None,
        ospf: type[Ospf] = Ospf,
    ) -> None:
        self._routers = routers
        self._homes = {lan.subnet: lan.gateway.node for lan in wiring.lans.values()}
        changed = {name for name in routers if base and routers[name] is not base._routers[name]}
        if base and all(concerns_ospf(routers[name]) == concerns_ospf(base._routers[name]) for name in changed):
            self._ospf: Ospf = base._ospf
        else:
            self._ospf = ospf(wiring, routers, base._ospf if base else None, changed)
        if base and self._ospf is not base._ospf:
            for prefix in (f"{router.loopback}/32" for router in routers.values() if router.asn):
                differences = self._ospf.routes_to(prefix).items() ^ base._ospf.routes_to(prefix).items()
                changed.update(name for name, _ in differences)
        self._bgp: BgpNetwork = BgpNetwork(wiring, routers, self._ospf.routes_to, base._bgp if base else None, changed)

    def routes_to(self, prefix: str) -> Routes:
        """Return the route to one prefix of each router that has one."""
        connected = {self._homes[prefix]: RouteEntry(CONNECTED)} if prefix in self._homes else {}
        return {**self._bgp.routes_to(prefix), **self._ospf.routes_to(prefix), **connected}

    @property
    def prefixes(self) -> list[str]:
        """Every prefix to which a router may have a route."""
        return list(dict.fromkeys([*self._bgp.origins, *self._ospf.prefixes, *self._homes]))

    @functools.cached_property
    def tables(self) -> Tables:
        """Each router's whole table."""
        tables: dict[str, Table] = {name: {} for name in self._routers}
        for prefix in self.prefixes:
            for name, route in self.routes_to(prefix).items():
                tables[name][prefix] = route
        return tables

    @property
    def is_nondeterministic(self) -> bool:
        """Whether FRR might converge on other routes, or never. The generator rejects such a network."""
        return self._ospf.is_nondeterministic or self._bgp.is_nondeterministic
