"""Faults that treat a canary otherwise than its stable Deployment, so that only some requests fail."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.faults.base import spliced
from netarena_gym.envs.k8s.model.policy import Direction, Selector
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault, policy_fault
from netarena_gym.envs.k8s_incident.faults.labels import lost_labels
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from netarena_gym.envs.k8s_incident.site.plan import STABLE
from netarena_gym.envs.k8s_incident.task import ClusterFault


def _stable_only(selector: Selector) -> Selector:
    """Return a selector that leaves out every canary."""
    return selector.but(match_labels=selector.match_labels | STABLE)


def unselected(scene: ClusterScene, canary: Deployment) -> Iterator[ClusterFault]:
    """Yield faults by which a workload's own policy no longer selects its canary."""
    for policy in scene.sampler.policies():
        if canary.key in (subjects := scene.inventory.subjects(policy)) and len(subjects) == 2:
            yield fault("policy", policy, policy.but(pod_selector=_stable_only(policy.pod_selector)))


def no_peer(scene: ClusterScene, canary: Deployment, *directions: Direction) -> Iterator[ClusterFault]:
    """Yield faults by which a peer no longer selects a canary."""
    for location, index, peer in scene.peers_selecting(canary.key, *directions):
        if peer.pod_selector and peer.pod_selector.match_labels:
            yield policy_fault(
                location, location.with_peer(index, peer.but(pod_selector=_stable_only(peer.pod_selector)))
            )


def unserved(scene: ClusterScene, canary: Deployment) -> Iterator[ClusterFault]:
    """Yield the fault by which a Service no longer selects a canary."""
    for service in (each for each in scene.services() if canary in scene.inventory.selected_by(each)):
        yield fault("service", service, service.but(selector=service.selector | STABLE), may_stay=True)


class CanaryNotInPolicy(ClusterFaultKind, name="canary_not_in_policy"):
    """A Service selects a canary, and the policy of its workload, or of a caller, selects only the stable track."""

    family = "canary"

    def propose(self, scene: ClusterScene) -> Proposals:
        for canary in scene.canaries():
            yield from scene.shuffled([*unselected(scene, canary), *no_peer(scene, canary, "egress")])


class CanaryNotAdmitted(ClusterFaultKind, name="canary_not_admitted"):
    """A dependency admits only the stable track of its caller."""

    family = "canary"

    def propose(self, scene: ClusterScene) -> Proposals:
        return (each for canary in scene.canaries() for each in no_peer(scene, canary, "ingress"))


class CanaryNotInService(ClusterFaultKind, name="canary_not_in_service"):
    """A Service selects only the stable track, so the canary gets no requests."""

    family = "canary"

    def propose(self, scene: ClusterScene) -> Proposals:
        return (each for canary in scene.canaries() for each in unserved(scene, canary))


class CanaryLacksLabel(ClusterFaultKind, name="canary_lacks_label"):
    """A canary's template lacks a label that the stable one has."""

    family = "canary"

    def propose(self, scene: ClusterScene) -> Proposals:
        return lost_labels(scene, scene.canaries())


class NamedPortDiffers(ClusterFaultKind, name="named_port_differs"):
    """A port has another name or number in the canary's Pods, so the same name means something else on them."""

    family = "canary"

    def propose(self, scene: ClusterScene) -> Proposals:
        for each in scene.canaries():
            for index, port in scene.shuffled(e for e in enumerate(each.ports) if e[1].name):
                renamed = port.but(name=scene.rng.choice([f"{port.name}-v2", f"tcp-{port.name}"]))
                wrong = scene.rng.choice(
                    [renamed, port.but(container_port=port.container_port + scene.rng.choice([2, 100]))]
                )
                yield fault("pods", each, each.but(ports=spliced(each.ports, index, wrong)), may_stay=True)


class PortByNumber(ClusterFaultKind, name="port_by_number"):
    """A rule has the stable track's port number in place of its name, and the canary listens on another."""

    family = "canary"

    def propose(self, scene: ClusterScene) -> Proposals:
        for location, index, entry in scene.sampler.ports():
            servers = scene.sampler.servers(location)
            numbers = [each.port_number(entry.port, "TCP") for each in servers if entry.port]
            if len(servers) == len(set(numbers)) == 2 and all(numbers):
                yield policy_fault(location, location.with_port(index, entry.but(port=numbers[0])))
