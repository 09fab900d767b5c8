"""What controllers make of a Pod template: how many Pods they run, and which labels they add."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from netarena_gym.envs.k8s.model.documents import Place
from netarena_gym.envs.k8s.model.objects import ManifestObject

UNLIMITED = 2
"""The count of Pods where the manifests set no limit. Two are enough to have traffic between them."""

KNATIVE = "serving.knative.dev"

_REVISION, _HASH = "controller-revision-hash", "pod-template-hash"
_ROLLOUT_HASH, _INSTANCE = "rollouts-pod-template-hash", "apps.kruise.io/cloneset-instance-id"
_JOB_NAMES = ("job-name", "batch.kubernetes.io/job-name")
_JOB_UIDS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_KNATIVE_UIDS = tuple(f"{KNATIVE}/{kind}UID" for kind in ("service", "configuration", "revision"))


class Pods(NamedTuple):
    """The Pods that a controller runs from one template."""

    replicas: int = 1
    """How many can run at once."""
    labels: Mapping[str, str] = {}
    """The labels that the controller gives to all of them."""
    generated: tuple[str, ...] = ()
    """The keys of the labels whose values only a running cluster knows, such as a hash."""
    ordinals: range = range(0)
    """Their numbers, if the controller numbers them."""
    numbered: Mapping[str, str] = {}
    """The labels that hold a Pod's number, each with the text that comes before the number."""


def has_known_controller(found: ManifestObject) -> bool:
    """Return whether the labels that an object's controller adds are known, so that its template is all we need."""
    return found.type in _CONTROLLERS


def pods_of(found: ManifestObject, template: Place, scaled_to: int) -> Pods:
    """Return what an object's controller runs from the template at a place. An autoscaler may go up to `scaled_to`."""
    parents = (_at(found.document.data, *template[:depth]) for depth in reversed(range(1, len(template))))
    counts = (_count(parent, field) for parent in (*parents, found.spec) for field in ("replicas", "parallelism"))
    count = max(next(filter(None, counts), 1), scaled_to)
    return _CONTROLLERS[found.type](found, count) if has_known_controller(found) else Pods(count)


def autoscaled(autoscaler: ManifestObject) -> tuple[tuple[str, str, str], int]:
    """Return the kind, namespace and name of an autoscaler's target, and the most Pods that it may ask for."""
    target = autoscaler.document.get(dict, "spec", "scaleTargetRef")
    limit = _count(autoscaler.spec, "maxReplicas") or _count(autoscaler.spec, "maxReplicaCount") or UNLIMITED
    return (str(target.get("kind", "Deployment")), autoscaler.namespace, str(target.get("name"))), limit


def stand_in(found: ManifestObject) -> str:
    """Return a value for an object's generated labels, which no selector names by chance."""
    return hashlib.sha256(f"{found.kind} {found.namespace} {found.name}".encode()).hexdigest()[:10]


def _stateful_set(found: ManifestObject, count: int) -> Pods:
    """Return a StatefulSet's Pods, each of which is labelled with its name and its number."""
    start = _count(found.spec, "ordinals", "start")
    numbered = {"statefulset.kubernetes.io/pod-name": f"{found.name}-", "apps.kubernetes.io/pod-index": ""}
    return Pods(count, generated=(_REVISION,), ordinals=range(start, start + count), numbered=numbered)


def _job(found: ManifestObject, count: int) -> Pods:
    """Return the Pods of a Job or a CronJob. A CronJob's Jobs have a time at the end of their names."""
    spec = found.document.get(dict, "spec", "jobTemplate", "spec") if found.kind == "CronJob" else found.spec
    completions = _count(spec, "completions")
    pods = Pods(min(count, completions or count))
    if spec.get("completionMode") == "Indexed":
        pods = pods._replace(
            ordinals=range(completions or 1), numbered={"batch.kubernetes.io/job-completion-index": ""}
        )
    if spec.get("manualSelector"):
        return pods
    if found.kind == "CronJob" or not found.document.get(str, "metadata", "name"):
        return pods._replace(generated=(*_JOB_NAMES, *_JOB_UIDS))
    return pods._replace(labels=dict.fromkeys(_JOB_NAMES, found.name), generated=_JOB_UIDS)


def _rollout(found: ManifestObject, count: int) -> Pods:
    """Return an Argo Rollout's Pods as they are between updates, when all are stable or active."""
    stable = found.document.get(dict, "spec", "strategy", "canary", "stableMetadata", "labels")
    active = found.document.get(dict, "spec", "strategy", "blueGreen", "activeMetadata", "labels")
    return Pods(count, {**stable, **active}, generated=(_ROLLOUT_HASH,))


def _knative(found: ManifestObject, _: int) -> Pods:
    """Return the Pods of the first revision of a Knative Service or Configuration."""
    metadata = found.document.get(dict, "spec", "template", "metadata")
    revision = metadata.get("name") or f"{found.name}-00001"
    owners = ("service", "configuration") if found.kind == "Service" else ("configuration",)
    labels = {f"{KNATIVE}/{owner}": found.name for owner in owners} | {f"{KNATIVE}/revision": revision}
    labels["app"] = _at(metadata, "labels", "app") or revision
    limits = (_at(metadata, "annotations", f"autoscaling.knative.dev/{name}") for name in ("max-scale", "maxScale"))
    return Pods(1 if "1" in map(str, limits) else UNLIMITED, labels, generated=(_HASH, *_KNATIVE_UIDS))


def _deployment_config(found: ManifestObject, count: int) -> Pods:
    """Return the Pods of an OpenShift DeploymentConfig."""
    return Pods(count, {"deploymentconfig": found.name}, generated=("deployment",))


def _daemon_set(_: ManifestObject, __: int) -> Pods:
    """Return a DaemonSet's Pods, of which every node has one."""
    return Pods(UNLIMITED, generated=(_REVISION, "pod-template-generation"))


_CONTROLLERS: dict[tuple[str, str], Callable[[ManifestObject, int], Pods]] = {
    ("", "Pod"): lambda _, count: Pods(),
    ("", "ReplicaSet"): lambda _, count: Pods(count),
    ("", "ReplicationController"): lambda _, count: Pods(count),
    ("", "Deployment"): lambda _, count: Pods(count, generated=(_HASH,)),
    ("", "StatefulSet"): _stateful_set,
    ("", "DaemonSet"): _daemon_set,
    ("", "Job"): _job,
    ("", "CronJob"): _job,
    ("argoproj.io", "Rollout"): _rollout,
    ("apps.openshift.io", "DeploymentConfig"): _deployment_config,
    ("", "DeploymentConfig"): _deployment_config,  # OpenShift 3 has it in the core group.
    (KNATIVE, "Service"): _knative,
    (KNATIVE, "Configuration"): _knative,
    ("apps.kruise.io", "CloneSet"): lambda _, count: Pods(count, generated=(_REVISION, _HASH, _INSTANCE)),
    ("apps.kruise.io", "StatefulSet"): _stateful_set,
    ("apps.kruise.io", "DaemonSet"): _daemon_set,
    ("apps.kruise.io", "BroadcastJob"): lambda _, count: Pods(UNLIMITED),
    ("keda.sh", "ScaledJob"): lambda found, count: Pods(
        max(count, _count(found.spec, "maxReplicaCount") or UNLIMITED),
        {"scaledjob.keda.sh/name": found.name},
        generated=(*_JOB_NAMES, *_JOB_UIDS),
    ),
}


def _at(data: Any, *place: str | int) -> Any:
    """Return the value at a place, or None if there is none."""
    for step in place:
        if isinstance(data, list) and isinstance(step, int):
            data = data[step]
        else:
            data = data.get(step) if isinstance(data, dict) else None
    return data


def _count(data: Any, *place: str) -> int:
    """Return the positive 32-bit integer at a place, or 0 if there is none."""
    value = _at(data, *place)
    return value if type(value) is int and 0 < value < 2**31 else 0
