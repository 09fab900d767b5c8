"""Faults in the labels of namespaces, Pod templates and single Pods. The policies that they upset are right."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.model.policy import Selector
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from netarena_gym.envs.k8s_incident.task import ClusterFault

_NEAR_MISSES = {"prod": "production", "true": "yes", "enabled": "true"}


def keys_in(selectors: Iterator[Selector | None]) -> set[str]:
    """Return the label keys that some selectors test."""
    return {key for each in selectors if each for key in (*each.match_labels, *(e.key for e in each.match_expressions))}


def spoilt(scene: ClusterScene, labels: dict[str, str], key: str) -> dict[str, str]:
    """Return labels of which one is gone, or has a value that is nearly right."""
    others = {name: value for name, value in labels.items() if name != key}
    miss = _NEAR_MISSES.get(labels[key]) or scene.sampler.mistyped(labels[key])
    return others if scene.rng.random() < 0.5 else labels | {key: miss}


def relabelled(deployment: Deployment, labels: dict[str, str]) -> ClusterFault:
    """Return the fault that gives a Deployment's template other labels."""
    return fault("labels", deployment, deployment.but(labels=labels), may_stay=True)


def on_one_pod(template_fault: ClusterFault) -> ClusterFault:
    """Return a fault of a template's labels as one that only a single running Pod has."""
    return template_fault.model_copy(update={"seen_in": "pods"})


def lost_labels(scene: ClusterScene, deployments: list[Deployment]) -> Iterator[ClusterFault]:
    """Yield faults that spoil one label of a template, other than those by which its Deployment owns its Pods."""
    for each in deployments:
        for key in scene.shuffled(sorted(each.labels.keys() - each.selector.keys())):
            yield relabelled(each, spoilt(scene, each.labels, key))


def gained_labels(scene: ClusterScene, deployments: list[Deployment]) -> Iterator[ClusterFault]:
    """Yield faults that give a template a label of another workload, which a peer and no Service selects."""
    trusted = keys_in(peer.pod_selector for *_, peer in scene.sampler.peers("ingress"))
    trusted -= {key for service in scene.cluster.services for key in service.selector}
    in_use = sorted({label for other in scene.deployments() for label in other.labels.items() if label[0] in trusted})
    for each in deployments:
        # The value that is replaced must stay in sight elsewhere, or nobody could know it.
        others = {label for other in scene.deployments() if other is not each for label in other.labels.items()}
        free = (label for label in in_use if label[0] not in each.selector and label not in each.labels.items())
        known = [(key, value) for key, value in free if key not in each.labels or (key, each.labels[key]) in others]
        yield from (relabelled(each, each.labels | {key: value}) for key, value in scene.shuffled(known)[:2])


def spoilt_namespaces(scene: ClusterScene) -> Iterator[ClusterFault]:
    """Yield faults that spoil one label of one of our namespaces."""
    for each in scene.shuffled(e for e in scene.cluster.namespaces if scene.site.is_ours(e.name)):
        for key in scene.shuffled(each.labels):
            yield fault("labels", each, each.but(labels=spoilt(scene, each.labels, key)), may_stay=True)


class NamespaceLabelChanged(ClusterFaultKind, name="namespace_label_changed"):
    """A namespace has lost a label by which policies elsewhere select it."""

    family = "labels"
    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        return spoilt_namespaces(scene)


class NamespaceLabelGained(ClusterFaultKind, name="namespace_label_gained"):
    """A namespace has the label of a more trusted one."""

    family = "labels"

    def propose(self, scene: ClusterScene) -> Proposals:
        trusted = keys_in(peer.namespace_selector for *_, peer in scene.sampler.peers() if not peer.pod_selector)
        labels = sorted({label for each in scene.cluster.namespaces for label in each.labels.items()})
        for each in scene.shuffled(e for e in scene.cluster.namespaces if scene.site.is_ours(e.name)):
            for key, value in scene.shuffled(e for e in labels if e[0] in trusted - each.labels.keys()):
                yield fault("labels", each, each.but(labels=each.labels | {key: value}), may_stay=True)


class PodLabelChanged(ClusterFaultKind, name="pod_label_changed"):
    """A Pod template has lost a label that a policy or a Service selects."""

    family = "labels"
    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        return lost_labels(scene, scene.deployments())


class PodLabelGained(ClusterFaultKind, name="pod_label_gained"):
    """A Pod template has a label, copied from another workload, that admits it where it does not belong."""

    family = "labels"

    def propose(self, scene: ClusterScene) -> Proposals:
        return gained_labels(scene, scene.deployments())


class ReplicaRelabelled(ClusterFaultKind, name="replica_relabelled"):
    """One Pod was relabelled by hand, and its template is right."""

    family = "labels"
    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        several = [each for each in scene.deployments() if each.replicas > 1]
        ways = gained_labels if scene.rng.random() < 0.4 else lost_labels
        return map(on_one_pod, ways(scene, several))


class SelectorShared(ClusterFaultKind, name="selector_shared"):
    """A second workload has the labels that a Service selects, and gets a share of its requests."""

    family = "labels"
    weight = 1.5

    def propose(self, scene: ClusterScene) -> Proposals:
        for service in scene.services():
            for each in (e for e in scene.deployments() if e.namespace == service.namespace):
                labels = each.labels | service.selector
                has_port = any(each.port_number(port.target, port.protocol) for port in service.ports)
                if has_port and labels != each.labels and each.selector.items() <= labels.items():
                    yield relabelled(each, labels)
