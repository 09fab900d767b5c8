"""The symptoms that candidate faults would have, simulated only as far as the generator needs to know them."""

import itertools
from collections.abc import Mapping, Sequence

from netarena_gym.core.checks import Check
from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.grader import RoutingChecks
from netarena_gym.envs.dynamic_routing.simulator.network import RoutingSimulator
from netarena_gym.envs.dynamic_routing.simulator.ospf import Ospf
from netarena_gym.envs.dynamic_routing.task import FrrEdit, edited
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.faults import Stage


class SimulatedSymptoms:
    """One healthy network, simulated with different sets of faults.

    Args:
        wiring: The network's cabling.
        protocol: `ospf` or `bgp`, whichever carries the hosts' subnets.
        healthy: Each router's configuration without faults.
        ospf: The simulator of OSPF.
    """

    def __init__(self, wiring: Wiring, protocol: str, healthy: Mapping[str, RouterConfig], ospf: type[Ospf]) -> None:
        self._wiring, self._healthy, self._ospf = wiring, healthy, ospf
        self._base = RoutingSimulator(wiring, healthy, ospf=ospf)
        self._checks = RoutingChecks(wiring, protocol, self._base)
        self._simulations = {frozenset[FrrEdit](): self._base}
        self._failing = {self._base: frozenset[Check]()}
        self._lans = list(wiring.lans.values())

    def simulation(self, faults: Sequence[FrrEdit]) -> RoutingSimulator:
        """Return the simulation with these faults present. There is one for each set of faults."""
        if (key := frozenset(faults)) not in self._simulations:
            touched = {fault.node: self._healthy[fault.node] for fault in faults}
            routers = {**self._healthy, **edited(touched, ((fault, Stage.PRESENT) for fault in faults))}
            self._simulations[key] = RoutingSimulator(self._wiring, routers, self._base, self._ospf)
        return self._simulations[key]

    def failing(self, faults: Sequence[FrrEdit]) -> frozenset[Check]:
        """Return the checks that fail with these faults present."""
        if (network := self.simulation(faults)) not in self._failing:
            self._failing[network] = self._checks.failing(network.tables)
        return self._failing[network]

    def differ(self, these: Sequence[FrrEdit], those: Sequence[FrrEdit]) -> bool:
        """Return whether two sets of faults have different symptoms. One subnet's routes usually show that they do."""
        one, other = self.simulation(these), self.simulation(those)
        for lan in self._lans:
            ours, theirs = one.routes_to(lan.subnet), other.routes_to(lan.subnet)
            unmet = self._checks.unmet_demands
            if ours != theirs and unmet(lan.name, ours) != unmet(lan.name, theirs):
                self._lans.sort(key=lambda each: each is not lan)  # It is likely to tell for the next question too.
                return True
        return one.tables != other.tables and self.failing(these) != self.failing(those)

    def can_be_traced(self, faults: Sequence[FrrEdit]) -> bool:
        """Return whether, whichever of these faults remain unrepaired, some symptom leads to one of them."""
        return all(any(self.failing(part) & self.failing([each]) for each in part) for part in _subsets(faults) if part)

    def are_deterministic(self, faults: Sequence[FrrEdit]) -> bool:
        """Return whether, whichever of these faults remain unrepaired, FRR always converges on the same routes."""
        return not any(self.simulation(part).is_nondeterministic for part in _subsets(faults))


def _subsets(faults: Sequence[FrrEdit]) -> list[tuple[FrrEdit, ...]]:
    """Return every subset of the faults, from the empty one up."""
    return [part for count in range(len(faults) + 1) for part in itertools.combinations(faults, count)]
