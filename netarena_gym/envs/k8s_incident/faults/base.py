"""The base of the kinds of Kubernetes incident, and `ClusterScene`, through which a kind looks at a healthy cluster."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

from netarena_gym.core.catalog import Catalog, Kind
from netarena_gym.envs.k8s.faults.base import AppSampler, RuleLocation
from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.policy import Direction, NetworkPolicy, Peer
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s_incident.model.objects import ClusterObject, ConfigMap, Deployment, ServiceOrAlias
from netarena_gym.envs.k8s_incident.model.programs import Dependency
from netarena_gym.envs.k8s_incident.simulator import ClusterSimulator
from netarena_gym.envs.k8s_incident.task import ClusterFault, ClusterSite, DeniedUse, RepairStage
from netarena_gym.envs.tickets.report import TicketOutcome

T = TypeVar("T")
Proposals = Iterator[ClusterFault | Sequence[ClusterFault] | DeniedUse]
"""Ways to make a task of a kind: each is one fault, several that belong together, or traffic that is rightly denied."""

CATALOG: Catalog["ClusterFaultKind"] = Catalog()
_STAGES = {"policy": RepairStage.ACCESS, "labels": RepairStage.ACCESS}


def fault(category: str, right: ClusterObject | None, wrong: ClusterObject | None, **fields: Any) -> ClusterFault:
    """Return the fault that puts `wrong` in place of `right`. See `ClusterFault` for `fields`."""
    defaults: dict[str, Any] = {"kind": "", "stage": _STAGES.get(category, RepairStage.SERVE)}
    return ClusterFault.model_construct(category=category, right=right, wrong=wrong, **defaults | fields)


def policy_fault(location: RuleLocation, wrong: NetworkPolicy) -> ClusterFault:
    """Return the fault that turns the policy of a rule into `wrong`."""
    return fault("policy", location.policy, wrong)


class ClusterScene:
    """A healthy cluster. It offers a kind the parts that the agent may change, in random order.

    Attributes:
        sampler: offers the application's policies and rules, and plausible wrong values.
        simulator: tells what faults break.
    """

    def __init__(self, rng: random.Random, site: ClusterSite) -> None:
        self.rng, self.site, self.cluster = rng, site, site.cluster
        self.inventory = Inventory(site.cluster)
        own = [each for each in site.cluster.workloads if site.is_ours(each.key) and each.key != DNS.key]
        application = site.cluster.but(
            workloads=tuple(own),
            policies=tuple(each for each in site.cluster.policies if site.is_ours(each.key)),
            services=tuple(e for e in site.cluster.services if site.is_ours(e.key) and e.namespace != DNS.namespace),
        )
        self.sampler = AppSampler(application, self.inventory, rng)
        self.simulator = ClusterSimulator(site)
        self._application = application

    def shuffled(self, items: Iterable[T]) -> list[T]:
        """Return the items as a new list in random order."""
        return self.sampler.shuffled(items)

    def deployments(self) -> list[Deployment]:
        """Return the application's Deployments."""
        return self.shuffled(self._application.workloads)

    def canaries(self) -> list[Deployment]:
        """Return the Deployments that are canaries."""
        return [each for each in self.deployments() if self.site.programs[each.key].canary_of]

    def services(self) -> list[ServiceOrAlias]:
        """Return the application's Services that select some Pod."""
        return self.shuffled(each for each in self._application.services if self.inventory.selected_by(each))

    def calls(self) -> list[tuple[Deployment, Dependency]]:
        """Return each of the application's Deployments with each of its dependencies."""
        calls = ((each, call) for each in self._application.workloads for call in self.site.programs[each.key].calls)
        return self.shuffled(calls)

    def peers_selecting(self, key: str, *directions: Direction) -> Iterator[tuple[RuleLocation, int, Peer]]:
        """Yield the peers that select a Deployment by its labels, each with its rule and its index there."""
        for location, index, peer in self.sampler.peers(*directions):
            if peer.pod_selector and key in self.inventory.peers(location.policy, peer):
                yield location, index, peer

    def address(self, deployment: Deployment, call: Dependency) -> str:
        """Return a call's healthy address."""
        return self.site.healthy_environment(deployment.key)[call.variable]

    def source_of(self, deployment: Deployment, call: Dependency) -> ConfigMap | None:
        """Return the ConfigMap that holds a call's address, or None if the Deployment holds it itself."""
        names = [each.config_map for each in deployment.variables if each.name == call.variable] or deployment.env_from
        return self.cluster.find(ConfigMap, f"{deployment.namespace}/{names[0]}")

    def readdressed(self, deployment: Deployment, call: Dependency, address: str, **fields: Any) -> ClusterFault:
        """Return the fault that gives a call another address, wherever that is kept."""
        if source := self.source_of(deployment, call):
            return fault("config", source, source.but(data=source.data | {call.variable: address}), **fields)
        variables = tuple(e.but(value=address) if e.name == call.variable else e for e in deployment.variables)
        return fault("config", deployment, deployment.but(variables=variables), **fields)

    def copy_of(self, call: Dependency) -> ServiceOrAlias | None:
        """Return the Service of another team that has the same name as a call's target, as in staging."""
        name = call.target.partition("/")[2]
        foreign = (
            each for each in self.cluster.services if not self.site.is_ours(each.key) and each.key != call.target
        )
        return next((each for each in foreign if each.name == name), None)


class ClusterFaultKind(Kind, ABC):
    """A kind of Kubernetes incident. Subclass it with `name=`, sum it up in the docstring, and write `propose()`.

    The generator keeps a proposal only if the simulator finds that each of its faults breaks an intent, and that they
    can be repaired safely.

    Attributes:
        level: the level whose tasks it makes up. Those of level 3 also have kinds of level 2.
        weight: how often it is chosen, against the others of its level.
        is_silent: whether the stored objects look right, and its workload logs no error. A task of level 3 has some
            such kinds, which nobody has reported.
        is_sure: whether it is sure to break an intent, in a way that the simulator cannot see.
        outcome: the right outcome of a task with this kind.
    """

    catalog = CATALOG
    family = "custom"
    level: ClassVar[int] = 2
    weight: ClassVar[float] = 1
    is_silent: ClassVar[bool] = False
    is_sure: ClassVar[bool] = False
    outcome: ClassVar[TicketOutcome] = "fixed"

    @abstractmethod
    def propose(self, scene: ClusterScene) -> Proposals:
        """Yield ways to break the cluster, in random order."""
