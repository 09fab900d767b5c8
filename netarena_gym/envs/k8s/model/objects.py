"""Picking the Kubernetes objects that bear on traffic out of parsed documents."""

import contextlib
import difflib
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from netarena_gym.envs.k8s.model.documents import ManifestDocument, Place
from netarena_gym.envs.k8s.model.policy import NamespacedObject

AUTOSCALERS = (("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject"))

_TEMPLATE = ("spec", "template")
_CONTROLLERS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job")
# Where each built-in kind of workload describes its Pods.
_PODS_AT = {"Pod": (), "CronJob": ("spec", "jobTemplate", *_TEMPLATE), **dict.fromkeys(_CONTROLLERS, _TEMPLATE)}
_KINDS = (*_PODS_AT, "Namespace", "Service", "NetworkPolicy", "PodTemplate")
_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions", "networking.k8s.io")
# A Pod template under one of these is a pattern, a patch or a chart's value, as in Kyverno's and Flux's kinds.
_NOT_RUN = (
    "rules",
    "patch",
    "patches",
    "patchesStrategicMerge",
    "values",
    "valuesObject",
    "triggers",
    "resourcetemplates",
)

_log = logging.getLogger(__name__)


class ManifestObject(NamedTuple):
    """A Kubernetes object that was found in the manifests, before its spec is validated."""

    group: str
    """Its API group, which is empty for the built-in kinds of workload, Namespace, Service and NetworkPolicy."""
    kind: str
    namespace: str
    name: str
    document: ManifestDocument
    templates: tuple[Place, ...] = ()
    """The places at which it describes the Pods that it runs."""

    @property
    def type(self) -> tuple[str, str]:
        """Its group and kind, which tell Knative's Service from Kubernetes' own."""
        return self.group, self.kind

    @property
    def labels(self) -> Any:
        """The object's `metadata.labels`."""
        return self.document.get(dict, "metadata", "labels")

    @property
    def spec(self) -> Any:
        """The object's `spec`."""
        return self.document.get(dict, "spec")

    @property
    def workload_ref(self) -> Any:
        """For an Argo Rollout, the reference to the object whose Pod template it uses, if there is one."""
        return self.document.get(dict, "spec", "workloadRef") if self.type == ("argoproj.io", "Rollout") else {}


def objects_in(documents: Iterable[ManifestDocument]) -> list[ManifestObject]:
    """Return each object once, sorted so that the files' names do not matter. Conflicting copies are an error."""
    seen: dict[tuple[str, ...], ManifestObject] = {}
    for found in (found for document in documents for found in _objects(document)):
        first = seen.setdefault((found.namespace, found.name, found.kind, found.group), found)
        if _definition(first) != _definition(found):
            problem = f"the {found.kind} {found.name} is also defined, differently, at {first.document.position()}"
            if found.type not in AUTOSCALERS:
                raise found.document.error(f"{problem}; give only one of them")
    return [seen[key] for key in sorted(seen)]


def _definition(found: ManifestObject) -> object:
    """Return what two copies of an object must agree on: their labels and, but for a Namespace, their spec."""
    return found.labels, None if found.kind == "Namespace" else found.document.data.get("spec")


def _objects(document: ManifestDocument, listed_kind: str = "") -> Iterator[ManifestObject]:
    """Yield the objects in a document that bear on traffic, looking inside lists.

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
    elif kind in _KINDS and group in _BUILT_IN_GROUPS:
        yield _named("", kind, document, [_PODS_AT[kind]] if kind in _PODS_AT else [])
    elif group in _BUILT_IN_GROUPS and (meant := _near_miss(kind)):
        raise document.error(f"the kind {kind!r} is spelled {meant!r}", ["kind"])
    elif kind.endswith("NetworkPolicy"):
        message = "%s: %r is left out: only Kubernetes' own NetworkPolicy is understood"
        _log.warning(message, document.position(), f"{group}/{kind}")
    elif kind == "Template" and "objects" in data:
        _log.warning("%s: this OpenShift Template is left out: render it with `oc process`", document.position())
    elif kind:
        templates = list(_pod_templates(data.get("spec"), ("spec",)))
        if templates or (group, kind) in (*AUTOSCALERS, ("argoproj.io", "Rollout")):
            yield _named(group, kind, document, templates)


def _named(group: str, kind: str, document: ManifestDocument, templates: Iterable[Place]) -> ManifestObject:
    """Return a document's object, after checking its name and namespace."""
    name = document.get(str, "metadata", "name") or document.get(str, "metadata", "generateName").rstrip("-")
    if not name:
        raise document.error(f"this {kind} has no metadata.name", ["metadata"])
    namespace = "" if kind == "Namespace" else document.get(str, "metadata", "namespace") or "default"
    with reporting(document):
        NamespacedObject(namespace=namespace or name, name=name)
    return ManifestObject(group, kind, namespace, name, document, tuple(templates))


def _pod_templates(data: Any, place: Place) -> Iterator[Place]:
    """Yield the places of the Pod templates in an operator's object: fields like `template` with `spec.containers`."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _pod_templates(item, (*place, index))
    elif isinstance(data, dict):
        if "template" in str(place[-1]).lower() and isinstance(data.get("spec"), dict) and "containers" in data["spec"]:
            yield place
            return
        for key, value in data.items():
            if isinstance(key, str) and key not in _NOT_RUN:
                yield from _pod_templates(value, (*place, key))


def _near_miss(kind: str) -> str | None:
    """Return the known kind that `kind` is a misspelling of, if any, so that it is not skipped as an unrelated one."""
    known = {each.lower(): each for each in _KINDS}
    close = difflib.get_close_matches(unicodedata.normalize("NFKC", kind).lower(), known, n=1, cutoff=0.85)
    return known[close[0]] if close else None


@contextlib.contextmanager
def reporting(
    document: ManifestDocument, places: Mapping[str, Place] | None = None, under: Place = ("spec",)
) -> Iterator[None]:
    """Turn a pydantic validation error into a `ManifestError` that names the line.

    The model's fields are looked for `under` one place in the document, except for those that `places` locates.
    """
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        field, *rest = problem["loc"] or ("",)
        known: dict[Any, Place] = {"": under, **(places or {})}
        if under:
            known |= {"name": ("metadata", "name"), "namespace": ("metadata", "namespace")}
        place = [*known.get(field, (*under, field)), *rest]
        unknown = problem["type"] == "extra_forbidden"
        reason = "unknown field" if unknown else problem["msg"].removeprefix("Value error, ")
        reason = reason.replace("valid tuple", "list").replace("valid string", "string: put it in quotes")
        reason = re.sub(r"valid dictionary.*", "mapping", reason)
        raise document.error(f"{'.'.join(map(str, place))}: {reason}".removeprefix(": "), place) from None
