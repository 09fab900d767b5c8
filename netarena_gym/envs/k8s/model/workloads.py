"""Turning the objects that run Pods into workloads."""

import logging
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from netarena_gym.envs.k8s.model.application import ContainerPort, Workload, known_fields
from netarena_gym.envs.k8s.model.controllers import KNATIVE, Pods, autoscaled, has_known_controller, pods_of, stand_in
from netarena_gym.envs.k8s.model.documents import ManifestDocument, Place
from netarena_gym.envs.k8s.model.objects import AUTOSCALERS, ManifestObject, reporting
from netarena_gym.envs.k8s.model.specs import without_empty_fields

SelectedLabels = Mapping[str, set[str]]
"""The key of each Pod label that a selector names, with the values that selectors name for it."""

_ADDRESS = re.compile(r"(?:\w+://)?([a-z][-a-z0-9]*)(?:\.[-a-z0-9.]+)?(?::\d+)?/?")
_Reference = tuple[str, str, str]

_log = logging.getLogger(__name__)


def read_workloads(
    objects: Sequence[ManifestObject], services: Container[str], selected: SelectedLabels
) -> list[Workload]:
    """Return the workloads that the objects run, given the Services' names and the labels that selectors name.

    Identical Pods of one owner become one workload. Different workloads of one name are numbered.
    """
    limits = dict(autoscaled(found) for found in objects if found.type in AUTOSCALERS)
    workloads: dict[str, Workload] = {}
    for found, name, source, template in _templates(objects):
        pods = pods_of(found, template, limits.get(_reference(found), 0))
        plain = _workload(found, name, source, template, services)
        for workload in _told_apart(_labelled(plain, found, pods, selected), pods, selected):
            own_name, number = workload.name, 1
            while (twin := workloads.setdefault(workload.key, workload)) is not workload:
                if (twin.labels, twin.ports) == (workload.labels, workload.ports):
                    workloads[twin.key] = twin.but(replicas=twin.replicas + workload.replicas)
                    break
                number += 1
                workload = workload.but(name=f"{own_name}-{number}", owner=name)
    return list(workloads.values())


def _reference(found: ManifestObject) -> _Reference:
    """Return the kind, namespace and name by which other objects refer to an object."""
    return found.kind, found.namespace, found.name


def _owner(found: ManifestObject) -> _Reference | None:
    """Return the object's controlling owner, if it has one other than a Node."""
    owners = [each for each in found.document.get(list, "metadata", "ownerReferences") if isinstance(each, dict)]
    owner = next((each for each in owners if each.get("controller") and each.get("kind") != "Node"), None)
    return (str(owner.get("kind")), found.namespace, str(owner.get("name", found.name))) if owner else None


def _templates(objects: Sequence[ManifestObject]) -> Iterator[tuple[ManifestObject, str, ManifestDocument, Place]]:
    """Yield each Pod template that is run: its controller, its workload's name, and its document and place there.

    Where both an owner and what it owns are given, as in the output of `kubectl get`, only one of them counts.
    """
    running = [found for found in objects if found.templates or found.workload_ref]
    described = {_reference(found) for found in running if has_known_controller(found)}
    owners = {_owner(found) for found in running}
    lenders = {_reference(found): found for found in objects if not found.group}
    replaced = {_lender(found) for found in running if found.workload_ref and _replaces_lender(found, lenders)}
    for found in running:
        owner = _owner(found)
        if owner in described or _reference(found) in replaced:
            continue
        if not has_known_controller(found) and _reference(found) in owners:
            continue  # What it owns has the labels that its operator adds.
        if found.templates:
            name = owner[2] if owner and found.kind == "Pod" else found.name
            yield from ((found, name + _role(found, place), found.document, place) for place in found.templates)
        elif lender := lenders.get(_lender(found)):
            yield found, found.name, lender.document, lender.templates[0] if lender.templates else ("template",)
        else:
            message = "%s: the Rollout %s is left out: its workloadRef names %r, which is not in the manifests"
            _log.warning(message, found.document.position(), found.name, found.workload_ref.get("name"))


def _lender(rollout: ManifestObject) -> _Reference:
    """Return the object whose Pod template a Rollout's `workloadRef` borrows."""
    return str(rollout.workload_ref.get("kind")), rollout.namespace, str(rollout.workload_ref.get("name"))


def _replaces_lender(rollout: ManifestObject, lenders: Mapping[_Reference, ManifestObject]) -> bool:
    """Return whether the object that lends a Rollout its template is left with no Pods of its own."""
    lender = lenders.get(_lender(rollout))
    scaled_down = rollout.workload_ref.get("scaleDown") in ("onsuccess", "progressively")
    return lender is not None and (scaled_down or lender.spec.get("replicas") == 0)


def _role(found: ManifestObject, template: Place) -> str:
    """Return the suffix, such as `-worker`, that tells one of an object's several templates from the others."""
    words = []
    for depth, step in enumerate(template):
        if isinstance(step, int) and len(found.templates) > 1:
            item = found.document.part(*template[: depth + 1]).data
            words.append(str((isinstance(item, dict) and (item.get("name") or item.get("groupName"))) or step))
        elif not all(step in other for other in found.templates):
            words.append(re.sub(r"[Tt]emplate|Specs?$", "", str(step)))
    return "".join(f"-{word}" for word in re.findall(r"[a-z0-9]+", " ".join(words).lower()))


def _workload(
    found: ManifestObject, name: str, source: ManifestDocument, template: Place, services: Container[str]
) -> Workload:
    """Return a template's workload: its Pods' labels, ports and image, and the variables that address `services`."""
    containers = list(_containers(source, template))
    ports = tuple(port for container in containers for port in _ports(container))
    labels = (*template, "metadata", "labels")
    with reporting(source, {"labels": labels}):
        return Workload(
            namespace=found.namespace,
            name=name,
            labels=source.get(dict, *labels),
            ports=_knative_ports(ports) if found.group == KNATIVE else ports,
            image=next(filter(None, [container.get(str, "image") for container in containers]), "unknown"),
            env={key: value for container in containers for key, value in _addresses(container, services)},
        )


def _containers(document: ManifestDocument, template: Place) -> Iterator[ManifestDocument]:
    """Yield the containers that run for a Pod's whole life: the ordinary ones, and then the sidecars."""
    for field in ("containers", "initContainers"):
        for index in range(len(document.get(list, *template, "spec", field))):
            container = document.part(*template, "spec", field, index)
            if field == "containers" or container.get(str, "restartPolicy") == "Always":
                yield container


def _ports(container: ManifestDocument) -> Iterator[ContainerPort]:
    """Yield the ports that a container declares."""
    for number, entry in enumerate(map(without_empty_fields, container.get(list, "ports"))):
        if isinstance(entry, dict) and "containerPort" not in entry:
            continue  # It names no port, so no policy can refer to it.
        with reporting(container.part("ports", number), under=()):
            port = ContainerPort.model_validate(known_fields(entry, ContainerPort))
        yield port


def _knative_ports(declared: Sequence[ContainerPort]) -> tuple[ContainerPort, ...]:
    """Return the ports of a Knative Pod. Knative renames the one that is declared, and puts its proxy in front."""
    own = ContainerPort(name="user-port", container_port=declared[0].container_port if declared else 8080)
    return own, ContainerPort(
        name="queue-port", container_port=8013 if declared and declared[0].name == "h2c" else 8012
    )


def _addresses(container: ManifestDocument, services: Container[str]) -> Iterator[tuple[str, str]]:
    """Yield the variables that are plain addresses of `services`. Others may hold secrets, which must not be kept."""
    for entry in container.get(list, "env"):
        value = entry.get("value") if isinstance(entry, dict) else None
        address = isinstance(value, str) and _ADDRESS.fullmatch(value)
        if address and address[1] in services and (":" in address[0] or "HOST" in str(entry.get("name"))):
            yield str(entry.get("name")), address[0]


def _labelled(workload: Workload, found: ManifestObject, pods: Pods, selected: SelectedLabels) -> Workload:
    """Return a workload with its count of Pods, and with those of its controller's labels that a selector names."""
    generated = {key: stand_in(found) for key in pods.generated if key not in workload.labels}
    for key in generated:
        if selected.get(key):
            message = "%s: only a running cluster knows the label %s of the %s %s, so no selector's value matches it"
            _log.warning(message, found.document.position(), key, found.kind, found.name)
    added = {key: value for key, value in {**generated, **pods.labels}.items() if key in selected}
    fields: dict[str, Any] = {**dict(workload), "labels": workload.labels | added, "replicas": pods.replicas}
    with reporting(found.document):
        return Workload(**fields)


def _told_apart(workload: Workload, pods: Pods, selected: SelectedLabels) -> Iterator[Workload]:
    """Yield a workload for each Pod whose number a selector names, and one for the others. Mostly, that is just one."""
    prefixes = {key: prefix for key, prefix in pods.numbered.items() if key in selected}
    if not prefixes:
        yield workload
        return
    matches = (re.fullmatch(rf"{re.escape(prefixes[k])}(0|[1-9]\d*)", value) for k in prefixes for value in selected[k])
    named = sorted({int(match[1]) for match in matches if match and int(match[1]) in pods.ordinals})
    sizes = dict.fromkeys(named, 1)
    if others := len(pods.ordinals) - len(named):
        sizes[next(ordinal for ordinal in pods.ordinals if ordinal not in sizes)] = others
    for ordinal, size in sizes.items():
        labels = workload.labels | {key: f"{prefix}{ordinal}" for key, prefix in prefixes.items()}
        part = workload.but(labels=labels, replicas=min(size, pods.replicas))
        name = f"{workload.name}-{ordinal if size == 1 else 'others'}"
        yield part.but(name=name, owner=workload.name) if len(sizes) > 1 else part
