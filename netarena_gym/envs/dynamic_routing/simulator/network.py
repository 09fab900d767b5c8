"""Both protocols together."""

from collections.abc import Mapping

from netarena_gym.envs.dynamic_routing.configuration import Configuration
from netarena_gym.envs.dynamic_routing.simulator.bgp import BgpNetwork
from netarena_gym.envs.dynamic_routing.simulator.ospf import Ospf
from netarena_gym.envs.dynamic_routing.simulator.tables import CONNECTED, Route, Tables
from netarena_gym.envs.dynamic_routing.wiring import Wiring


class RoutingSimulator:
    """The routes to subnets with hosts and to loopbacks, and default routes."""

    def __init__(self, wiring: Wiring, routers: Mapping[str, Configuration]) -> None:
        self._ospf = Ospf(wiring, routers)
        interior = self._ospf.tables()
        self._bgp = BgpNetwork(wiring, routers, interior)
        exterior = self._bgp.tables()
        self.tables: Tables = {
            name: exterior[name] | interior[name] | {lan.subnet: Route(CONNECTED) for lan in wiring.lans_of[name]}
            for name in routers
        }

    @property
    def is_erratic(self) -> bool:
        """Whether FRR might end up elsewhere, or nowhere. No task is such a network, or leads through one."""
        return self._ospf.is_erratic or self._bgp.is_erratic
