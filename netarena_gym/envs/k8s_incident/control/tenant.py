"""An incident's share of the API server: what the agent writes is read from there, and the rest is published there."""

import itertools
from functools import partial
from typing import Any

from netarena_gym.envs.k8s.cluster.api import path
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.cluster.tenant import DERIVED, READING, WRITE_VERBS, AgentRole, Tenant, in_parallel
from netarena_gym.envs.k8s.model.application import Namespace
from netarena_gym.envs.k8s.model.policy import NAMESPACE_LABEL
from netarena_gym.envs.k8s_incident.control import status
from netarena_gym.envs.k8s_incident.model.objects import (
    RESOURCES,
    Cluster,
    ClusterObject,
    ConfigMap,
    manifest_of,
)
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot
from netarena_gym.envs.k8s_incident.task import ClusterSite

SORTS = {resource: sort for sort, resource in RESOURCES.items()}
"""The class of each resource that the agent may write, besides Pods."""

_CHANGE = ["update", "patch"]
_ENTERING = {"apiGroups": [""], "resources": ["pods/log", "pods/exec"], "verbs": ["get", "create"]}
_WRITING = [
    {"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": WRITE_VERBS},
    {"apiGroups": [""], "resources": ["services", "configmaps"], "verbs": WRITE_VERBS},
    {"apiGroups": [""], "resources": ["namespaces"], "verbs": _CHANGE},
    {"apiGroups": [""], "resources": ["pods"], "verbs": [*_CHANGE, "delete", "deletecollection"]},
    {"apiGroups": ["apps"], "resources": ["deployments", "deployments/scale"], "verbs": ["get", *_CHANGE]},
]
_ON_CALL = AgentRole("netarena-on-call", [*READING, _ENTERING, *_WRITING])
_GUEST = AgentRole("netarena-guest", [*READING, _ENTERING])
# A namespace keeps its role, so each role has its own range of numbers, past those of `K8sPolicy-v0`.
_FIRST_OWN, _FIRST_FOREIGN = 1000, 2000


def read_object(resource: str, namespace: str, stored: Json) -> ClusterObject:
    """Return an object as the API server has stored it, or raise `ValueError` if it has what cannot be run here."""
    sort: Any = SORTS[resource]
    metadata = stored["metadata"]
    if sort is Namespace:
        labels = {key: value for key, value in metadata.get("labels", {}).items() if key != NAMESPACE_LABEL}
        return Namespace(name=namespace, labels=labels)
    if sort is ConfigMap:
        return ConfigMap(namespace=namespace, name=metadata["name"], data=stored.get("data", {}))
    found: ClusterObject = sort.read(namespace, metadata["name"], stored.get("spec", {}))
    return found


class IncidentTenant(Tenant):
    """A tenant whose agent may write workloads too, in the namespaces that are not another team's."""

    def name_namespaces(self, site: ClusterSite) -> None:
        """Choose the real name of each of a site's namespaces."""
        numbers = {True: itertools.count(_FIRST_OWN), False: itertools.count(_FIRST_FOREIGN)}
        names = (each.name for each in site.cluster.namespaces)
        self.namespaces = {name: f"{self.name}-{next(numbers[site.is_ours(name)])}-ns" for name in names}

    def install(self, site: ClusterSite, cluster: Cluster) -> None:
        """Replace the namespaces' contents. The faulty objects are created like any other, so no history marks them."""
        self._published = {}
        self._generations: dict[str, int] = {}
        self._statuses: dict[str, Json] = {}
        in_parallel(partial(self._prepare, e, _ON_CALL if site.is_ours(e.name) else _GUEST) for e in cluster.namespaces)
        stale, self._filled = self._filled, set()
        in_parallel(partial(self._empty, *place) for place in stale)
        objects = ((resource, each) for (resource, _), each in cluster.objects().items())
        in_parallel(partial(self._store, resource, each) for resource, each in objects if resource != "namespaces")

    def refreshed(self, cluster: Cluster, resource: str, namespace: str) -> Cluster:
        """Return a cluster with one namespace's objects of a resource as the server now has them."""
        real = self.namespaces[namespace]
        if resource == "namespaces":
            listed = [self.api.call("GET", path(resource, None, real))]
        else:
            self._filled.add((resource, real))
            listed = self.api.call("GET", path(resource, real))["items"]
        if resource == "deployments":
            self._generations |= {f"{namespace}/{e['metadata']['name']}": e["metadata"]["generation"] for e in listed}
        return cluster.with_listed(SORTS[resource], namespace, [read_object(resource, namespace, e) for e in listed])

    def pod_labels(self, namespace: str) -> dict[str, dict[str, str]]:
        """Return the labels of each Pod that the server has in a namespace, by its key."""
        listed = (each["metadata"] for each in self.api.call("GET", path("pods", self.namespaces[namespace]))["items"])
        return {f"{namespace}/{metadata['name']}": metadata.get("labels", {}) for metadata in listed}

    def publish(self, resource: str, snapshot: ClusterSnapshot, conditions: status.Conditions) -> None:
        """Store what a controller would have written of a resource. Traffic does not depend on it, so it can wait."""
        objects: list[tuple[str, Json]] = []
        if resource == "deployments":
            self._publish_statuses(snapshot, conditions)
        elif resource == "pods":
            objects = [(pod.template.namespace, status.pod_object(pod, conditions)) for pod in snapshot.pods]
        elif resource == "events":
            self._publish(resource, {})  # The server drops an event after a minute, so each is written again.
            objects = [(pod.template.namespace, e) for pod in snapshot.pods for e in status.events(pod, conditions)]
            for namespace, event in objects:
                event["involvedObject"]["namespace"] = self.namespaces[namespace]
        elif resource in DERIVED:
            for service in snapshot.cluster.services:
                found = status.endpoints(service, snapshot, conditions).get(resource, ())
                objects += [(service.namespace, each) for each in found]
        self._publish(resource, {(namespace, each["metadata"]["name"]): each for namespace, each in objects})

    def _store(self, resource: str, each: Any) -> None:
        """Create one object of the task."""
        body = manifest_of(each)
        del body["metadata"]["namespace"]
        self._create(resource, each.namespace, body)

    def _publish_statuses(self, snapshot: ClusterSnapshot, conditions: status.Conditions) -> None:
        """Write the status of each Deployment for which it has changed."""
        writes = []
        for each in snapshot.cluster.workloads:
            now = status.deployment_status(each, self._generations.get(each.key, 1), snapshot, conditions)
            if now != self._statuses.get(each.key):
                self._statuses[each.key] = now
                place = path("deployments", self.namespaces[each.namespace], each.name, "status")
                writes.append(partial(self.api.call, "PATCH", place, {"status": now}))
        in_parallel(writes)
