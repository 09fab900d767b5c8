"""The objects and statuses that a kubelet and the controllers would write of a snapshot, since neither runs."""

from collections.abc import Iterator, Mapping

from netarena_gym.envs.k8s.cluster.normaliser import shown_uid
from netarena_gym.envs.k8s.cluster.resources import CREATED, Json, suffix
from netarena_gym.envs.k8s_incident.backends import PodCondition
from netarena_gym.envs.k8s_incident.model.objects import CONTAINER, Deployment, ServiceOrAlias
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot, Pod

EVENT_SOURCE = "kubelet"
Conditions = Mapping[str, PodCondition]
"""The condition of each Pod whose container has been created, by its key."""


def is_ready(pod: Pod, conditions: Conditions) -> bool:
    """Return whether a Pod is ready."""
    return pod.key in conditions and not conditions[pod.key].unready


def pod_object(pod: Pod, conditions: Conditions) -> Json:
    """Return a Pod with its status."""
    condition, ready = conditions.get(pod.key), is_ready(pod, conditions)
    state: Json = {"running": {"startedAt": CREATED}}
    if not condition:
        state = {"waiting": {"reason": "CreateContainerConfigError", "message": pod.problem}}
    elif condition.has_crashed:
        state = {"waiting": {"reason": "CrashLoopBackOff"}}
    return {
        "metadata": {"name": pod.name, "labels": dict(pod.labels)},
        "spec": pod.template.pod_spec(),
        "status": {
            "phase": "Running" if condition else "Pending",
            "podIP": condition.address if condition else "",
            "startTime": CREATED,
            "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": CREATED}],
            "containerStatuses": [{"name": CONTAINER, "image": pod.template.image, "ready": ready, "state": state}],
        },
    }


def deployment_status(
    deployment: Deployment, generation: int, snapshot: ClusterSnapshot, conditions: Conditions
) -> Json:
    """Return a Deployment's status. One whose Pods are not ready has given up, so `rollout status` does not wait."""
    wanted, ready = deployment.replicas, sum(is_ready(pod, conditions) for pod in snapshot.pods_of(deployment.key))
    is_done = ready == wanted
    reasons = {
        "Available": "MinimumReplicasAvailable" if is_done else "MinimumReplicasUnavailable",
        "Progressing": "NewReplicaSetAvailable" if is_done else "ProgressDeadlineExceeded",
    }
    return {
        "observedGeneration": generation,
        **dict.fromkeys(["replicas", "updatedReplicas"], wanted),
        **dict.fromkeys(["readyReplicas", "availableReplicas"], ready),
        "unavailableReplicas": wanted - ready,
        "conditions": [{"type": name, "status": str(is_done), "reason": reason} for name, reason in reasons.items()],
    }


def events(pod: Pod, conditions: Conditions) -> Iterator[Json]:
    """Yield the warning that the kubelet keeps repeating of a Pod that is not ready. It has no time."""
    if not is_ready(pod, conditions):
        condition, namespace = conditions.get(pod.key), pod.template.namespace
        yield {
            "metadata": {"name": f"{pod.name}.1"},
            "involvedObject": {"kind": "Pod", "name": pod.name, "uid": shown_uid("pods", namespace, pod.name)},
            "type": "Warning",
            "reason": "Failed" if not condition else "BackOff" if condition.has_crashed else "Unhealthy",
            "message": condition.unready if condition else f"Error: {pod.problem}",
            "source": {"component": EVENT_SOURCE},
            "reportingComponent": EVENT_SOURCE,
        }


def endpoints(service: ServiceOrAlias, snapshot: ClusterSnapshot, conditions: Conditions) -> dict[str, list[Json]]:
    """Return a Service's Endpoints and EndpointSlices, by resource. Pods with the same ports are listed together."""
    groups: dict[tuple[int | None, ...], list[Json]] = {}
    for pod in snapshot.inventory.selected_by(service):
        numbers = tuple(pod.port_number(port.target, port.protocol) for port in service.ports)
        if any(numbers):
            address, unready, _ = conditions[pod.key]
            target = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name}
            entry: Json = {"addresses": [address], "conditions": {"ready": not unready}, "targetRef": target}
            groups.setdefault(numbers, []).append(entry)
    subsets: list[Json] = []
    slices: list[Json] = []
    for numbers, entries in groups.items() or [((), [])]:
        named = zip(service.ports, numbers, strict=False)
        ports = [
            {"name": port.name or "", "protocol": port.protocol, "port": number} for port, number in named if number
        ]
        subset: Json = {"ports": ports, "addresses": [], "notReadyAddresses": []}
        for entry in entries:
            listed = subset["addresses" if entry["conditions"]["ready"] else "notReadyAddresses"]
            listed.append({"ip": entry["addresses"][0], "targetRef": entry["targetRef"]})
        subsets += [subset] if entries else []
        name = f"{service.name}-{suffix(f'{service.key} {len(slices)}')}"
        metadata = {"name": name, "labels": {"kubernetes.io/service-name": service.name}}
        slices.append({"metadata": metadata, "addressType": "IPv4", "endpoints": entries, "ports": ports})
    objects = {"endpoints": [{"metadata": {"name": service.name}, "subsets": subsets}], "endpointslices": slices}
    return objects if service.selector else {}
