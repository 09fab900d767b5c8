"""The base of traps: faults that lean on one another, so that the obvious first repair does harm."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator

from netarena_gym.envs.k8s.faults.base import RuleLocation
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from netarena_gym.envs.k8s_incident.task import ClusterFault

MAX_TRIED = 6
Combinations = Iterator[list[ClusterFault]]


class TrapKind(ClusterFaultKind):
    """A kind of level 3 whose faults are kept only if the simulator finds a harmful first repair among them."""

    family = "trap"
    level = 3
    weight = 0.6

    def propose(self, scene: ClusterScene) -> Proposals:
        return filter(scene.simulator.has_trap, itertools.islice(self.combine(scene), MAX_TRIED))

    @abstractmethod
    def combine(self, scene: ClusterScene) -> Combinations:
        """Yield faults that may make a trap together."""


def own_rules(scene: ClusterScene, *directions: str) -> Iterator[tuple[RuleLocation, Deployment]]:
    """Yield each rule with peers and ports whose policy selects one workload, with its stable Deployment."""
    for location in scene.sampler.rules():
        subjects = scene.inventory.subjects(location.policy)
        stable = [key for key in subjects if not scene.site.programs[key].canary_of]
        if location.direction in directions and len(stable) == 1 and location.rule.peers and location.rule.ports:
            yield location, scene.cluster.get(Deployment, stable[0])
