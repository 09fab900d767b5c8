"""The objects that a kubelet and the controllers would write, since neither runs."""

import hashlib
from collections.abc import Sequence
from typing import Any

from netarena_gym.envs.k8s.model.application import Service, Workload
from netarena_gym.envs.k8s.model.reach import Inventory

CREATED = "2025-01-01T00:00:00Z"
"""When everything was made, as far as an agent can tell."""

Json = dict[str, Any]

_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


def suffix(key: str) -> str:
    """Return five letters like the random ones that end a Pod's name, but always the same for `key`."""
    return "".join(_SUFFIX_LETTERS[byte % len(_SUFFIX_LETTERS)] for byte in hashlib.sha256(key.encode()).digest()[:5])


def pod_name(workload: Workload) -> str:
    """Return the name of a workload's Pod: the workload's name, with a suffix that looks random."""
    return f"{workload.name}-{suffix(workload.key)}"


def _pod_spec(workload: Workload) -> Json:
    """Return the `spec` of a workload's Pod."""
    container: Json = {
        "name": "app",
        "image": workload.image,
        "ports": [port.model_dump(exclude_none=True) for port in workload.ports],
        "env": [{"name": name, "value": value} for name, value in workload.env.items()],
    }
    # A port's name need only be unique in its container, so one that repeats goes to a sidecar.
    containers = [container]
    names = [port.name for port in workload.ports]
    for index in reversed([index for index, name in enumerate(names) if name and name in names[:index]]):
        port = container["ports"].pop(index)
        containers.insert(1, {"name": f"sidecar-{index}", "image": workload.image, "ports": [port]})
    return {"containers": containers}


def pod(workload: Workload, address: str) -> Json:
    """Return a workload's Pod, with the status of one that is running and ready at `address`."""
    spec = _pod_spec(workload)
    running = {"ready": True, "started": True, "state": {"running": {"startedAt": CREATED}}}
    statuses = [{"name": each["name"], "image": each["image"], **running} for each in spec["containers"]]
    return {
        "metadata": {"name": pod_name(workload), "labels": workload.labels},
        "spec": spec,
        "status": {
            "phase": "Running",
            "podIP": address,
            "startTime": CREATED,
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": CREATED}],
            "containerStatuses": statuses,
        },
    }


def deployment(workload: Workload) -> Json:
    """Return a workload's Deployment, with the status of one whose single replica is available."""
    template = {"metadata": {"labels": workload.labels}, "spec": _pod_spec(workload)}
    counts = ("observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
    return {
        "metadata": {"name": workload.name, "labels": workload.labels},
        "spec": {"selector": {"matchLabels": workload.labels}, "template": template},
        "status": dict.fromkeys(counts, 1),
    }


def endpoints(service: Service, inventory: Inventory, addresses: dict[str, str]) -> dict[str, list[Json]]:
    """Return a Service's Endpoints and EndpointSlices, by resource. Pods with the same ports are listed together."""
    groups: dict[tuple[int | None, ...], list[Workload]] = {}
    for workload in inventory.selected_by(service):
        numbers = tuple(workload.port_number(port.target, port.protocol) for port in service.ports)
        if any(numbers):
            groups.setdefault(numbers, []).append(workload)
    subsets: list[Json] = []
    slices: list[Json] = []
    for numbers, workloads in groups.items():
        ports = [
            {"name": port.name or "", "protocol": port.protocol, "port": number}
            for port, number in zip(service.ports, numbers, strict=True)
            if number
        ]
        pods = [(addresses[w.key], {"kind": "Pod", "namespace": w.namespace, "name": pod_name(w)}) for w in workloads]
        subsets.append({"addresses": [{"ip": ip, "targetRef": pod} for ip, pod in pods], "ports": ports})
        slices.append(_slice(service, len(slices), pods, ports))
    if not service.selector:
        return {}
    return {
        "endpoints": [{"metadata": {"name": service.name}, "subsets": subsets}],
        "endpointslices": slices or [_slice(service, 0, [], [])],
    }


def _slice(service: Service, number: int, pods: Sequence[tuple[str, Json]], ports: list[Json]) -> Json:
    """Return one EndpointSlice of a Service. `pods` holds an address and a reference for each Pod."""
    name = f"{service.name}-{suffix(f'{service.key} {number}')}"
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": service.name}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [ip], "conditions": {"ready": True}, "targetRef": pod} for ip, pod in pods],
        "ports": ports,
    }
