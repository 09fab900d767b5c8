"""Reading a user's own manifests into an `Application`."""

import contextlib
import difflib
import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from netarena_gym.envs.k8s.model.application import (
    Application,
    ContainerPort,
    Namespace,
    Service,
    Workload,
    known_fields,
)
from netarena_gym.envs.k8s.model.documents import ManifestDocument, ManifestError, Place, documents_in, files_in
from netarena_gym.envs.k8s.model.policy import NamespacedObject, NetworkPolicy

_TEMPLATE = ("spec", "template")
_CONTROLLERS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job")
# Where each kind of workload describes its Pods.
_PODS_AT = {"Pod": (), "CronJob": ("spec", "jobTemplate", *_TEMPLATE), **dict.fromkeys(_CONTROLLERS, _TEMPLATE)}
_KINDS = (*_PODS_AT, "Namespace", "Service", "NetworkPolicy")
_GROUPS = ("", "apps", "batch", "extensions", "networking.k8s.io")
_SERVER_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_ADDRESS = re.compile(r"(?:\w+://)?([a-z][-a-z0-9]*)(?:\.[-a-z0-9.]+)?(?::\d+)?/?")

_NOUNS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a string"}

_log = logging.getLogger(__name__)


class _Object(NamedTuple):
    """A Kubernetes object that was found in the manifests, before its spec is validated."""

    kind: str
    namespace: str
    name: str
    document: ManifestDocument

    @property
    def labels(self) -> Any:
        """The object's `metadata.labels`."""
        return _at(self.document, dict, "metadata", "labels")


def read_manifests(paths: Sequence[str | Path], *, for_server: bool = False) -> Application:
    """Return the application that the files and folders in `paths` describe. Raises `ManifestError`.

    With `for_server`, the objects' names must also be ones that an API server accepts.
    """
    objects = _distinct([found for path in files_in(paths) for top in documents_in(path) for found in _objects(top)])
    for found in objects:
        if for_server and not _SERVER_NAME.fullmatch(found.name):
            problem = f"Kubernetes refuses the name {found.name!r}: use lower-case letters, digits, '-' and '.'"
            raise found.document.error(problem, ("metadata", "name"))
    services = [_with_spec(found, Service) for found in objects if found.kind == "Service"]
    policies = [_with_spec(found, NetworkPolicy) for found in objects if found.kind == "NetworkPolicy"]
    workloads = _workloads(objects, {service.name for service in services})
    if not workloads:
        where = ", ".join(map(str, paths))
        raise ManifestError(f"{where}: no Pod, Deployment or other workload was found, so there is nothing to connect")
    namespaces = {each.namespace: Namespace(name=each.namespace) for each in [*workloads, *services, *policies]}
    for found in objects:
        if found.kind == "Namespace":
            with _reporting(found.document, {"labels": ("metadata", "labels")}):
                namespaces[found.name] = Namespace(name=found.name, labels=found.labels)
    return Application(
        namespaces=tuple(namespaces[name] for name in sorted(namespaces)),
        workloads=tuple(workloads),
        services=tuple(services),
        policies=tuple(policies),
    )


def _objects(document: ManifestDocument, listed_kind: str = "") -> Iterator[_Object]:
    """Yield the objects of known kinds in a document, looking inside lists.

    `listed_kind` is the kind of items that state none, as in a `PodList`.
    """
    data = document.data
    if isinstance(data, list):
        for index in range(len(data)):
            yield from _objects(document.part(index), listed_kind)
    if not isinstance(data, dict):
        return
    kind = data.get("kind") or listed_kind
    if not isinstance(kind, str):
        raise document.error("kind must be a string", ["kind"])
    if not kind and "apiVersion" in data and "metadata" in data:
        raise document.error("this object has no kind")
    group = str(data.get("apiVersion", "")).rpartition("/")[0]
    if kind.endswith("List"):
        if isinstance(data.get("items"), list):
            yield from _objects(document.part("items"), kind.removesuffix("List"))
    elif kind in _KINDS and group in _GROUPS:
        name = _at(document, str, "metadata", "name") or _at(document, str, "metadata", "generateName").rstrip("-")
        if not name:
            raise document.error(f"this {kind} has no metadata.name", ["metadata"])
        namespace = "" if kind == "Namespace" else _at(document, str, "metadata", "namespace") or "default"
        with _reporting(document, {}):
            NamespacedObject(namespace=namespace or name, name=name)
        yield _Object(kind, namespace, name, document)
    elif group in _GROUPS and (meant := _near_miss(kind)):
        raise document.error(f"the kind {kind!r} is spelled {meant!r}", ["kind"])
    elif kind.endswith("NetworkPolicy"):
        message = "%s: %r is left out: only Kubernetes' own NetworkPolicy is understood"
        _log.warning(message, document.position, f"{group}/{kind}")


def _near_miss(kind: str) -> str | None:
    """Return the known kind that `kind` is a misspelling of, if any, so that it is not skipped as an unrelated one."""
    known = {each.lower(): each for each in _KINDS}
    close = difflib.get_close_matches(unicodedata.normalize("NFKC", kind).lower(), known, n=1, cutoff=0.85)
    return known[close[0]] if close else None


def _distinct(objects: Sequence[_Object]) -> list[_Object]:
    """Return each object once, sorted so that the files' names do not matter. Conflicting copies are an error."""
    seen: dict[tuple[str, str, str], _Object] = {}
    for found in objects:
        first = seen.setdefault((found.namespace, found.name, found.kind), found)
        if _definition(first) != _definition(found):
            problem = f"the {found.kind} {found.name} is also defined, differently, at {first.document.position}"
            raise found.document.error(f"{problem}; give only one of them, or the output of `kustomize build`")
    return [seen[key] for key in sorted(seen)]


def _definition(found: _Object) -> object:
    """Return what two copies of an object must agree on: their labels and, but for a Namespace, their spec."""
    return found.labels, None if found.kind == "Namespace" else found.document.data.get("spec")


def _with_spec(found: _Object, model: Any) -> Any:
    """Return an object as a `model`, which is `Service` or `NetworkPolicy`."""
    for field in ("podSelector", "policyTypes", "ingress", "egress", "selector", "ports"):
        if field in found.document.data:
            raise found.document.error(f"{field} belongs under spec: indent it", [field])
    with _reporting(found.document, {}):
        return model.read(found.namespace, found.name, _at(found.document, dict, "spec"))


def _workloads(objects: Sequence[_Object], services: set[str]) -> list[Workload]:
    """Return a workload for each object that runs Pods.

    Identical Pods of one owner become one workload. Different workloads of one name are numbered.
    """
    present = {(found.kind, found.namespace, found.name) for found in objects}
    workloads: dict[str, Workload] = {}
    for found in objects:
        if found.kind not in _PODS_AT:
            continue
        owners = [o for o in _at(found.document, list, "metadata", "ownerReferences") if isinstance(o, dict)]
        owner = next((o for o in owners if o.get("controller") and o.get("kind") != "Node"), {})
        if (str(owner.get("kind")), found.namespace, str(owner.get("name"))) in present:
            continue  # Its owner is in the manifests too, and the owner's template describes its Pods.
        name = str(owner.get("name", found.name)) if found.kind == "Pod" else found.name
        workload = _workload(found, name, services)
        number = 1
        while (twin := workloads.setdefault(workload.key, workload)) is not workload:
            if (twin.labels, twin.ports) == (workload.labels, workload.ports):
                break
            number += 1
            workload = workload.but(name=f"{name}-{number}", owner=name)
    return list(workloads.values())


def _workload(found: _Object, name: str, services: set[str]) -> Workload:
    """Return an object's workload: its Pods' labels, ports and image, and the variables that address `services`."""
    document, pod = found.document, _PODS_AT[found.kind]
    ports, env, images = [], {}, []
    for index in range(len(_at(document, list, *pod, "spec", "containers"))):
        container = document.part(*pod, "spec", "containers", index)
        images.append(_at(container, str, "image"))
        for number, entry in enumerate(_at(container, list, "ports")):
            if isinstance(entry, dict) and "containerPort" not in entry:
                continue  # It names no port, so no policy can refer to it.
            with _reporting(container.part("ports", number), {}, under=()):
                ports.append(ContainerPort.model_validate(known_fields(entry, ContainerPort)))
        for entry in _at(container, list, "env"):
            # Other variables may hold secrets, which must not reach a model or an episode file.
            value = entry.get("value") if isinstance(entry, dict) else None
            address = isinstance(value, str) and _ADDRESS.fullmatch(value)
            if address and address[1] in services and (":" in address[0] or "HOST" in str(entry.get("name"))):
                env[str(entry.get("name"))] = address[0]
    labels = (*pod, "metadata", "labels")
    with _reporting(document, {"labels": labels}):
        return Workload(
            namespace=found.namespace,
            name=name,
            labels=_at(document, dict, *labels),
            ports=tuple(ports),
            image=next(filter(None, images), "unknown"),
            env=env,
        )


def _at(document: ManifestDocument, kind: type, *place: str | int) -> Any:
    """Return the value at `place`, which must be of type `kind`, or an empty one if it is absent."""
    value = document.data
    for depth in range(len(place) + 1):
        if value is None:
            return kind()
        wanted = dict if depth < len(place) else kind
        if not isinstance(value, wanted):
            field = ".".join(map(str, place[:depth])) or "this"
            raise document.error(f"{field} must be {_NOUNS[wanted]}", place[:depth])
        if depth < len(place):
            value = value.get(place[depth])  # type: ignore[attr-defined]
    return value


@contextlib.contextmanager
def _reporting(document: ManifestDocument, places: Mapping[str, Place], under: Place = ("spec",)) -> Iterator[None]:
    """Turn a pydantic validation error into a `ManifestError` that names the line.

    The model's fields are looked for `under` one place in the document, except for those that `places` locates.
    """
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        field, *rest = problem["loc"] or ("",)
        known: dict[Any, Place] = {"": under, **places}
        if under:
            known |= {"name": ("metadata", "name"), "namespace": ("metadata", "namespace")}
        place = [*known.get(field, (*under, field)), *rest]
        unknown = problem["type"] == "extra_forbidden"
        reason = "unknown field" if unknown else problem["msg"].removeprefix("Value error, ")
        reason = reason.replace("valid tuple", "list").replace("valid string", "string: put it in quotes")
        reason = re.sub(r"valid dictionary.*", "mapping", reason)
        raise document.error(f"{'.'.join(map(str, place))}: {reason}".removeprefix(": "), place) from None
