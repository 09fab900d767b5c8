"""The simulator of a whole network, which combines OSPF, BGP and connected routes."""

from collections.abc import Mapping

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.bgp import BgpNetwork
from netarena_gym.envs.dynamic_routing.simulator.ospf import Ospf
from netarena_gym.envs.dynamic_routing.simulator.tables import CONNECTED, RouteEntry, Tables
from netarena_gym.envs.dynamic_routing.wiring import Wiring


class RoutingSimulator:
    """The converged `tables` of all routers, with routes to hosts' subnets and to loopbacks, and default routes."""

    def __init__(self, wiring: Wiring, routers: Mapping[str, RouterConfig]) -> None:
        self._ospf = Ospf(wiring, routers)
        interior = self._ospf.tables()
        self._bgp = BgpNetwork(wiring, routers, interior)
        exterior = self._bgp.tables()
        self.tables: Tables = {
            name: exterior[name] | interior[name] | {lan.subnet: RouteEntry(CONNECTED) for lan in wiring.lans_of[name]}
            for name in routers
        }

    @property
    def is_nondeterministic(self) -> bool:
        """Whether FRR might converge on other routes, or never. The generator rejects such a network."""
        return self._ospf.is_nondeterministic or self._bgp.is_nondeterministic
