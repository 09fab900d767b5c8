"""Latent faults: all works and every stored object looks right, until Pods are replaced."""

from collections.abc import Iterator

from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault
from netarena_gym.envs.k8s_incident.faults.config import calls_in_config_maps
from netarena_gym.envs.k8s_incident.faults.labels import relabelled
from netarena_gym.envs.k8s_incident.faults.lookups import respellings
from netarena_gym.envs.k8s_incident.faults.runtime import other_name, with_renamed_key
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from netarena_gym.envs.k8s_incident.model.programs import Dependency
from netarena_gym.envs.k8s_incident.task import ClusterFault, RepairStage


def _unread(stored: ClusterFault) -> ClusterFault:
    """Return a fault of a ConfigMap as one that no running Pod has read yet."""
    return stored.model_copy(update={"seen_in": "store", "stage": RepairStage.PREPARE})


def unread_respellings(scene: ClusterScene, deployment: Deployment, call: Dependency) -> Iterator[ClusterFault]:
    """Yield the faults by which a ConfigMap has gained a spelling of an address that this Pod's resolver gets wrong."""
    return map(_unread, respellings(scene, deployment, call))


def unread_renaming(scene: ClusterScene, deployment: Deployment, call: Dependency) -> Iterator[ClusterFault]:
    """Yield the fault by which a ConfigMap's key has been renamed since a Deployment's Pods read it."""
    if (source := scene.source_of(deployment, call)) and (name := other_name(scene, call)) not in source.data:
        yield _unread(fault("config", source, with_renamed_key(source, call.variable, name), may_stay=True))


def labelled_by_hand(scene: ClusterScene, deployment: Deployment) -> Iterator[ClusterFault]:
    """Yield faults by which a template lacks a label that matters, and that its running Pods were given by hand."""
    for key in scene.shuffled(sorted(deployment.labels.keys() - deployment.selector.keys())):
        lacking = relabelled(deployment, {name: value for name, value in deployment.labels.items() if name != key})
        if scene.simulator.failing_with([lacking]):
            yield lacking.model_copy(update={"seen_in": "store"})


class _LatentKind(ClusterFaultKind):
    """A fault that only a comparison of the running Pods with their successors shows."""

    family = "latent"


class UnreadRespelling(_LatentKind, name="unread_respelling"):
    """A ConfigMap has a new, valid spelling of an address, which its Pods' resolver settings would send elsewhere."""

    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        return (each for pair in calls_in_config_maps(scene) for each in unread_respellings(scene, *pair))


class UnreadRenaming(_LatentKind, name="unread_renaming"):
    """A ConfigMap's key has been renamed since its Pods started, so new ones would lack a variable."""

    def propose(self, scene: ClusterScene) -> Proposals:
        return (each for pair in calls_in_config_maps(scene) for each in unread_renaming(scene, *pair))


class PodsLabelledByHand(_LatentKind, name="pods_labelled_by_hand"):
    """The running Pods have a label that their template lacks."""

    def propose(self, scene: ClusterScene) -> Proposals:
        return (each for deployment in scene.deployments() for each in labelled_by_hand(scene, deployment))
