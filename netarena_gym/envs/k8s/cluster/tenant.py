"""One environment's part of the shared control plane: its own namespaces, and a user who may use only those."""

import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from typing import Any

from netarena_gym.core.errors import EmulatorError
from netarena_gym.envs.k8s.cluster import resources
from netarena_gym.envs.k8s.cluster.api import CONNECTIONS, Api, path
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.model.application import Application, Namespace, Service
from netarena_gym.envs.k8s.model.policy import Policy
from netarena_gym.envs.k8s.model.reach import Inventory

WRITABLE: dict[str, type[Policy] | type[Service]] = {"networkpolicies": Policy, "services": Service}
DERIVED = ("endpoints", "endpointslices")

_ROLE = "netarena-agent"
_READ, _WRITE = ["get", "list"], ["create", "update", "patch", "delete", "deletecollection"]
_READABLE = {
    "": "pods endpoints events namespaces configmaps serviceaccounts replicationcontrollers resourcequotas limitranges",
    "apps": "deployments replicasets statefulsets daemonsets",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "jobs cronjobs",
    "discovery.k8s.io": "endpointslices",
    "events.k8s.io": "events",
    "networking.k8s.io": "ingresses",
}
_RULES = [
    {"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": _READ + _WRITE},
    {"apiGroups": [""], "resources": ["services"], "verbs": _READ + _WRITE},
    *({"apiGroups": [group], "resources": names.split(), "verbs": _READ} for group, names in _READABLE.items()),
]
_RBAC_TIMEOUT_SECONDS = 60


class Tenant:
    """Namespaces are kept and emptied, not deleted. Whoever gets this tenant's name next empties them again."""

    def __init__(self, api: Api, name: str) -> None:
        self.api = api
        self.name = name
        self.user = f"{name}-agent"
        self.namespaces: dict[str, str] = {}
        """The real name of each namespace, by the name that the agent knows."""
        self._prepared: set[str] = set()
        self._filled: set[tuple[str, str]] = set()
        self._fixed: dict[tuple[str, str], list[Json]] = {}
        self._objects: dict[str, dict[str, list[Any]]] = {resource: {} for resource in WRITABLE}
        self._parsed: dict[tuple[str, str], Policy | Service] = {}
        self._published: dict[tuple[str, str, str], Json] = {}
        self._addresses: dict[str, str] = {}

    @property
    def policies(self) -> tuple[Policy, ...]:
        return tuple(each for listed in self._objects["networkpolicies"].values() for each in listed)

    @property
    def services(self) -> tuple[Service, ...]:
        return tuple(each for listed in self._objects["services"].values() for each in listed)

    def install(self, app: Application, addresses: dict[str, str]) -> None:
        """Replace all that is there. The faulty objects are made like any other, so they have no history."""
        self.namespaces = {namespace.name: f"{self.name}-{index}-ns" for index, namespace in enumerate(app.namespaces)}
        self._inventory, self._addresses, self._parsed, self._published = Inventory(app), addresses, {}, {}
        _together(partial(self._prepare, namespace) for namespace in app.namespaces)
        wanted = _contents(app, addresses)
        # No agent can write workloads, so those that the last task had too can stay.
        fixed = {(r, self.namespaces[ns]): bodies for (r, ns), bodies in wanted.items() if r not in WRITABLE}
        kept = {place for place, bodies in fixed.items() if self._fixed.get(place) == bodies}
        stale, self._filled, self._fixed = self._filled - kept, set(kept), {}
        _together(partial(self._empty, *place) for place in stale)
        _together(
            partial(self._create, resource, namespace, body)
            for (resource, namespace), bodies in wanted.items()
            if (resource, self.namespaces[namespace]) not in kept
            for body in bodies
        )
        self._fixed = fixed
        self._objects = {resource: {name: [] for name in self.namespaces} for resource in WRITABLE}
        for resource, namespace in wanted:
            if resource in WRITABLE:
                self.refresh(resource, namespace)

    def refresh(self, resource: str, namespace: str) -> None:
        """Read one namespace's policies or Services from the server."""
        real = self.namespaces[namespace]
        self._filled.add((resource, real))
        listed = []
        for item in self.api.call("GET", path(resource, real))["items"]:
            metadata = item["metadata"]
            version = metadata["uid"], metadata["resourceVersion"]
            if version not in self._parsed:
                self._parsed[version] = WRITABLE[resource].read(namespace, metadata["name"], item.get("spec", {}))
            listed.append(self._parsed[version])
        self._objects[resource][namespace] = listed

    def publish_endpoints(self, resource: str) -> None:
        """Do the endpoint controllers' work. Packets do not depend on it, so it waits until someone looks."""
        wanted = {
            (resource, service.namespace, each["metadata"]["name"]): each
            for service in self.services
            for each in resources.endpoints(service, self._inventory, self._addresses).get(resource, ())
        }
        stale = [key for key, old in self._published.items() if key[0] == resource and wanted.get(key) != old]
        paths = [path(resource, self.namespaces[namespace], name) for _, namespace, name in stale]
        _together(partial(self.api.call, "DELETE", each, tolerate=[HTTPStatus.NOT_FOUND]) for each in paths)
        for key in stale:
            del self._published[key]
        # An agent's odd Service may have endpoints that the server refuses. That must not end its episode.
        refused = HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.CONFLICT
        missing = [key for key in wanted if key not in self._published]
        _together(partial(self._create, *key[:2], wanted[key], refused) for key in missing)
        self._published |= wanted

    def _create(self, resource: str, namespace: str, body: Json, tolerate: Container[int] = ()) -> None:
        real = self.namespaces[namespace]
        self._filled.add((resource, real))
        self.api.call("POST", path(resource, real), body, tolerate)
        if "status" in body:
            self.api.call("PUT", path(resource, real, body["metadata"]["name"], "status"), body)

    def _empty(self, resource: str, real: str) -> None:
        for item in self.api.call("DELETE", path(resource, real)).get("items") or ():
            if item["metadata"].get("finalizers"):  # An agent's, which nothing else would ever remove.
                release = {"metadata": {"finalizers": None}}
                self.api.call("PATCH", path(resource, real, item["metadata"]["name"]), release, [HTTPStatus.NOT_FOUND])

    def _prepare(self, namespace: Namespace) -> None:
        real = self.namespaces[namespace.name]
        body = {"metadata": {"name": real, "labels": namespace.labels}}
        if real not in self._prepared:
            self._admit_agent(real)
            self._prepared.add(real)
        self.api.call("PUT", path("namespaces", None, real), body)

    def _admit_agent(self, real: str) -> None:
        exists = [HTTPStatus.CONFLICT]
        if self.api.call("POST", path("namespaces"), {"metadata": {"name": real}}, exists)["kind"] == "Status":
            self._filled |= {(resource, real) for resource in (*WRITABLE, *DERIVED, "pods", "deployments")}
        self.api.call("POST", path("clusterroles"), {"metadata": {"name": _ROLE}, "rules": _RULES}, exists)
        binding = {"roleRef": {"kind": "ClusterRole", "name": _ROLE}, "subjects": [{"kind": "User", "name": self.user}]}
        self.api.call("POST", path("rolebindings", real), {"metadata": {"name": _ROLE}, **binding}, exists)
        question = {"user": self.user, "resourceAttributes": {"namespace": real, "verb": "list", "resource": "pods"}}
        deadline = time.monotonic() + _RBAC_TIMEOUT_SECONDS
        while not self.api.call("POST", path("subjectaccessreviews"), {"spec": question})["status"]["allowed"]:
            if time.monotonic() > deadline:
                raise EmulatorError("the API server never granted the agent its role")
            time.sleep(0.005)


def _contents(app: Application, addresses: dict[str, str]) -> dict[tuple[str, str], list[Json]]:
    """The objects of each resource and namespace."""
    contents: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for resource, listed in (("services", app.services), ("networkpolicies", app.policies)):
        for each in listed:
            contents[resource, each.namespace].append({"metadata": {"name": each.name}, "spec": each.spec()})
    for workload in app.workloads:
        contents["pods", workload.namespace].append(resources.pod(workload, addresses[workload.key]))
        if workload.labels:  # A Deployment needs some to select by.
            contents["deployments", workload.namespace].append(resources.deployment(workload))
    return contents


def _together(jobs: Iterable[Callable[[], object]]) -> None:
    """No thread outlasts the call, so the user's process stays safe to fork."""
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(lambda job: job(), jobs))
