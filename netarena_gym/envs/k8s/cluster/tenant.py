"""A tenant: one environment's share of the control plane, with its own namespaces and a user who may use only those."""

import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from itertools import chain
from typing import Any, NamedTuple

from netarena_gym.core.errors import EmulatorError
from netarena_gym.envs.k8s.cluster import resources
from netarena_gym.envs.k8s.cluster.api import CONNECTIONS, Api, path
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.model.application import Application, Namespace, Service, Writable
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Inventory

WRITABLE: dict[str, type[NetworkPolicy] | type[Service]] = {"networkpolicies": NetworkPolicy, "services": Service}
DERIVED = ("endpoints", "endpointslices")
"""The resources that controllers would derive from Services."""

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


class ClusterState(NamedTuple):
    """A snapshot of all that an agent can change in the cluster: its policies and its Services."""

    policies: tuple[NetworkPolicy, ...]
    services: tuple[Service, ...]


class Tenant:
    """One environment's namespaces and RBAC user, and a copy of the policies and Services in them.

    Namespaces are emptied and reused, never deleted. The next environment that gets this tenant's name empties them
    before it installs its application.

    Args:
        api: The administrator's connection to the API server.
        name: The tenant's name, from `ControlPlane.tenant`.
    """

    def __init__(self, api: Api, name: str) -> None:
        self.api = api
        self.name = name
        self.user = f"{name}-agent"
        self.namespaces: dict[str, str] = {}
        """The real name of each namespace, by the name that the agent knows."""
        self._prepared: set[str] = set()
        # Keyed by a resource and a real namespace: which may hold objects, and the workloads that are installed.
        self._filled: set[tuple[str, str]] = set()
        self._read_only: dict[tuple[str, str], list[Json]] = {}
        self._objects: dict[str, dict[str, list[Any]]] = {resource: {} for resource in WRITABLE}
        self._parsed: dict[tuple[str, str], Writable] = {}
        self._published: dict[tuple[str, str, str], Json] = {}
        self._addresses: dict[str, str] = {}

    @property
    def state(self) -> ClusterState:
        """The policies and Services as they were last read from the server."""
        policies, services = (chain.from_iterable(self._objects[resource].values()) for resource in WRITABLE)
        return ClusterState(tuple(policies), tuple(services))

    def install(self, app: Application, addresses: dict[str, str]) -> None:
        """Replace the namespaces' contents with an application, whose Pods have these `addresses`.

        The faulty objects are created like any other, so no history marks them.
        """
        self.namespaces = {namespace.name: f"{self.name}-{index}-ns" for index, namespace in enumerate(app.namespaces)}
        self._inventory, self._addresses, self._parsed, self._published = Inventory(app), addresses, {}, {}
        _in_parallel(partial(self._prepare, namespace) for namespace in app.namespaces)
        wanted = _contents(app, addresses)
        # No agent can write workloads, so those that the last task had too can stay.
        read_only = {(r, self.namespaces[ns]): bodies for (r, ns), bodies in wanted.items() if r not in WRITABLE}
        kept = {place for place, bodies in read_only.items() if self._read_only.get(place) == bodies}
        stale, self._filled, self._read_only = self._filled - kept, set(kept), {}
        _in_parallel(partial(self._empty, *place) for place in stale)
        _in_parallel(
            partial(self._create, resource, namespace, body)
            for (resource, namespace), bodies in wanted.items()
            if (resource, self.namespaces[namespace]) not in kept
            for body in bodies
        )
        self._read_only = read_only
        self._objects = {resource: {name: [] for name in self.namespaces} for resource in WRITABLE}
        for resource, namespace in wanted:
            if resource in WRITABLE:
                self.refresh(resource, namespace)

    def refresh(self, resource: str, namespace: str) -> None:
        """Read one namespace's policies or Services from the server into `state`."""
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
        """Bring the Endpoints or EndpointSlices up to date with the Services, as a controller would.

        Packets do not depend on them, so this is done only when the agent reads them.
        """
        wanted = {
            (resource, service.namespace, each["metadata"]["name"]): each
            for service in self.state.services
            for each in resources.endpoints(service, self._inventory, self._addresses).get(resource, ())
        }
        stale = [key for key, old in self._published.items() if key[0] == resource and wanted.get(key) != old]
        paths = [path(resource, self.namespaces[namespace], name) for _, namespace, name in stale]
        _in_parallel(partial(self.api.call, "DELETE", each, tolerate=[HTTPStatus.NOT_FOUND]) for each in paths)
        for key in stale:
            del self._published[key]
        # An agent's odd Service may have endpoints that the server refuses. That must not end its episode.
        refused = HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.CONFLICT
        missing = [key for key in wanted if key not in self._published]
        _in_parallel(partial(self._create, *key[:2], wanted[key], refused) for key in missing)
        self._published |= wanted

    def _create(self, resource: str, namespace: str, body: Json, tolerate: Container[int] = ()) -> None:
        """Create an object, and write its status if it has one."""
        real = self.namespaces[namespace]
        self._filled.add((resource, real))
        self.api.call("POST", path(resource, real), body, tolerate)
        if "status" in body:
            self.api.call("PUT", path(resource, real, body["metadata"]["name"], "status"), body)

    def _empty(self, resource: str, real: str) -> None:
        """Delete every object of a resource in the namespace whose real name is `real`."""
        for item in self.api.call("DELETE", path(resource, real)).get("items") or ():
            if item["metadata"].get("finalizers"):  # An agent added it, and no controller runs to remove it.
                release = {"metadata": {"finalizers": None}}
                self.api.call("PATCH", path(resource, real, item["metadata"]["name"]), release, [HTTPStatus.NOT_FOUND])

    def _prepare(self, namespace: Namespace) -> None:
        """Set a namespace's labels, after creating it and granting the agent's role if it is new to this tenant."""
        real = self.namespaces[namespace.name]
        body = {"metadata": {"name": real, "labels": namespace.labels}}
        if real not in self._prepared:
            self._grant_role(real)
            self._prepared.add(real)
        self.api.call("PUT", path("namespaces", None, real), body)

    def _grant_role(self, real: str) -> None:
        """Create a namespace if need be, bind the agent's role in it, and wait until RBAC honours the binding."""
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
    """Return the objects to create for an application, by resource and namespace."""
    contents: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for resource, listed in (("services", app.services), ("networkpolicies", app.policies)):
        for each in listed:
            contents[resource, each.namespace].append({"metadata": {"name": each.name}, "spec": each.spec()})
    for workload in app.workloads:
        contents["pods", workload.namespace].append(resources.pod(workload, addresses[workload.key]))
        if workload.labels:  # A Deployment needs some to select by.
            contents["deployments", workload.namespace].append(resources.deployment(workload))
    return contents


def _in_parallel(jobs: Iterable[Callable[[], object]]) -> None:
    """Run jobs in threads, and wait for all. No thread outlasts the call, so the user's process stays safe to fork."""
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(lambda job: job(), jobs))
