"""Faults that keep a workload's Pods from running, from getting ready, or from being found on their port."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.faults.base import spliced
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault
from netarena_gym.envs.k8s_incident.model.objects import Deployment, EnvVariable
from netarena_gym.envs.k8s_incident.model.programs import BIND_VARIABLE
from netarena_gym.envs.k8s_incident.site.generated import HEALTH_PATHS
from netarena_gym.envs.k8s_incident.task import ClusterFault


def never_ready(scene: ClusterScene, deployments: list[Deployment]) -> Iterator[ClusterFault]:
    """Yield faults that point a readiness probe at a port on which nothing listens."""
    for each in deployments:
        listened = [port.container_port for port in scene.site.programs[each.key].listens]
        if each.probe and (port := scene.sampler.near(listened[0])) not in listened:
            yield fault("pods", each, each.but(probe=each.probe.but(port=port)))


def scaled_to_zero(deployment: Deployment) -> ClusterFault:
    """Return the fault that leaves a Deployment without Pods."""
    return fault("pods", deployment, deployment.but(replicas=0))


class WrongReadinessPort(ClusterFaultKind, name="wrong_readiness_port"):
    """A readiness probe tries a port on which nothing listens, so the Service has no endpoints."""

    family = "pods"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        return never_ready(scene, scene.deployments())


class WrongReadinessPath(ClusterFaultKind, name="wrong_readiness_path"):
    """A readiness probe asks for a page that the program does not have."""

    family = "pods"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        for each in scene.deployments():
            if each.probe and each.probe.path:
                path = scene.rng.choice([other for other in HEALTH_PATHS if other != each.probe.path])
                yield fault("pods", each, each.but(probe=each.probe.but(path=path)))


class ZeroReplicas(ClusterFaultKind, name="zero_replicas"):
    """A Deployment has been scaled to zero."""

    family = "pods"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        return map(scaled_to_zero, scene.deployments())


class BoundToLoopback(ClusterFaultKind, name="bound_to_loopback"):
    """A program listens on loopback alone: it answers inside its Pod, and to nobody else."""

    family = "pods"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        for each in (deployment for deployment in scene.deployments() if deployment.probe):
            others = (variable for variable in each.variables if variable.name != BIND_VARIABLE)
            bound = EnvVariable(name=BIND_VARIABLE, value=scene.rng.choice(["127.0.0.1", "localhost"]))
            yield fault("config", each, each.but(variables=(*others, bound)))


class WrongContainerPort(ClusterFaultKind, name="wrong_container_port"):
    """A named container port has a number on which the program does not listen, and others go by that name."""

    family = "pods"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        for each in (deployment for deployment in scene.deployments() if deployment.ports):
            number = scene.sampler.near(each.ports[0].container_port)
            if each.ports[0].name and all(port.container_port != number for port in each.ports):
                ports = spliced(each.ports, 0, each.ports[0].but(container_port=number))
                yield fault("pods", each, each.but(ports=ports), may_stay=True)
