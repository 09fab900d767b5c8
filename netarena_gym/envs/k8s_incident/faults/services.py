"""Faults of Services that only a cluster with names and callers shows."""

from netarena_gym.envs.k8s.faults.base import spliced
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault
from netarena_gym.envs.k8s_incident.model.objects import ServiceOrAlias


class ServiceDeleted(ClusterFaultKind, name="service_deleted"):
    """A Service has been deleted, so its name does not resolve."""

    family = "service"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        return (fault("service", each, None) for each in scene.services())


class ServicePortChanged(ClusterFaultKind, name="service_port_changed"):
    """A Service listens on another port than its callers use."""

    family = "service"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        for each in (service for service in scene.services() if not service.headless):
            first, number = each.ports[0], scene.sampler.near(each.ports[0].port)
            if all(port.port != number for port in each.ports):
                ports = spliced(each.ports, 0, first.but(port=number, target_port=first.target))
                yield fault("service", each, each.but(ports=ports), may_stay=True)


class WrongExternalName(ClusterFaultKind, name="wrong_external_name"):
    """An ExternalName Service stands for a name that does not exist."""

    family = "service"

    def propose(self, scene: ClusterScene) -> Proposals:
        for _, call in (pair for pair in scene.calls() if pair[1].alias):
            alias = scene.cluster.get(ServiceOrAlias, call.alias)
            name, _dot, domain = alias.external_name.partition(".")
            short = alias.external_name.removesuffix(
                ".svc.cluster.local"
            )  # An alias is not looked for on the search path.
            wrong = (
                short if short != alias.external_name else f"{name}{scene.rng.choice(['2', '-old', '-eu'])}.{domain}"
            )
            yield fault("service", alias, alias.but(external_name=wrong))
