"""A tenant: one environment's share of the control plane, with its own namespaces and a user who may use only those."""

import time
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from netarena_gym.core.errors import EmulatorError
from netarena_gym.envs.k8s.cluster.api import CONNECTIONS, Api, path
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.model.application import Namespace

DERIVED = ("endpoints", "endpointslices")
"""The resources that controllers would derive from Services."""
WRITE_VERBS = ["create", "update", "patch", "delete", "deletecollection"]

_READABLE = {
    "": "pods services endpoints events namespaces configmaps serviceaccounts replicationcontrollers resourcequotas "
    "limitranges",
    "apps": "deployments replicasets statefulsets daemonsets",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "jobs cronjobs",
    "discovery.k8s.io": "endpointslices",
    "networking.k8s.io": "ingresses networkpolicies",
}
READING = [
    {"apiGroups": [group], "resources": names.split(), "verbs": ["get", "list"]} for group, names in _READABLE.items()
]
"""The RBAC rules that every agent has in its namespaces."""

_STORED = ("networkpolicies", "services", "configmaps", "deployments", "pods", "events", *DERIVED)
_RBAC_TIMEOUT_SECONDS = 60


class AgentRole(NamedTuple):
    """A ClusterRole that is bound to the agent in a namespace. A namespace keeps its role for good."""

    name: str
    rules: list[Json]


class Tenant:
    """One environment's namespaces and RBAC user. A subclass installs its tasks' objects in them.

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
        self._filled: set[tuple[str, str]] = set()  # The resources and real namespaces that may hold objects.
        self._published: dict[str, dict[tuple[str, str], Json]] = {}

    def _publish(self, resource: str, wanted: dict[tuple[str, str], Json]) -> None:
        """Store the objects of a resource that a controller would write, by namespace and name, and no others."""
        old = self._published.get(resource, {})
        stale = [key for key in old if wanted.get(key) != old[key]]
        paths = [path(resource, self.namespaces[namespace], name) for namespace, name in stale]
        in_parallel(partial(self.api.call, "DELETE", each, tolerate=[HTTPStatus.NOT_FOUND]) for each in paths)
        # An agent's odd Service may have endpoints that the server refuses. That must not end its episode.
        refused = HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.CONFLICT
        missing = [key for key in wanted if wanted[key] != old.get(key)]
        in_parallel(partial(self._create, resource, key[0], wanted[key], refused) for key in missing)
        self._published[resource] = wanted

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

    def _prepare(self, namespace: Namespace, role: AgentRole) -> None:
        """Set a namespace's labels, after creating it and granting the agent's role if it is new to this tenant."""
        real = self.namespaces[namespace.name]
        body = {"metadata": {"name": real, "labels": namespace.labels}}
        if real not in self._prepared:
            self._grant_role(real, role)
            self._prepared.add(real)
        self.api.call("PUT", path("namespaces", None, real), body)

    def _grant_role(self, real: str, role: AgentRole) -> None:
        """Create a namespace if need be, bind the agent's role in it, and wait until RBAC honours the binding."""
        exists = [HTTPStatus.CONFLICT]
        if self.api.call("POST", path("namespaces"), {"metadata": {"name": real}}, exists)["kind"] == "Status":
            self._filled |= {(resource, real) for resource in _STORED}
        self.api.call("POST", path("clusterroles"), {"metadata": {"name": role.name}, "rules": role.rules}, exists)
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": role.name},
            "subjects": [{"kind": "User", "name": self.user}],
        }
        self.api.call("POST", path("rolebindings", real), {"metadata": {"name": role.name}, **binding}, exists)
        question = {"user": self.user, "resourceAttributes": {"namespace": real, "verb": "list", "resource": "pods"}}
        deadline = time.monotonic() + _RBAC_TIMEOUT_SECONDS
        while not self.api.call("POST", path("subjectaccessreviews"), {"spec": question})["status"]["allowed"]:
            if time.monotonic() > deadline:
                raise EmulatorError("the API server never granted the agent its role")
            time.sleep(0.005)


def in_parallel(jobs: Iterable[Callable[[], object]]) -> None:
    """Run jobs in threads, and wait for all. No thread outlasts the call, so the user's process stays safe to fork."""
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(lambda job: job(), jobs))
