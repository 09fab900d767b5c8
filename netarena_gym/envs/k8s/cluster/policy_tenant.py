"""The tenant of `K8sPolicy-v0`, whose agent may write policies and Services."""

from collections import defaultdict
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from netarena_gym.envs.k8s.cluster import resources
from netarena_gym.envs.k8s.cluster.api import Api, path
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.cluster.tenant import READING, WRITE_VERBS, AgentRole, Tenant, in_parallel
from netarena_gym.envs.k8s.model.application import Application, Service, Writable
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Inventory

WRITABLE: dict[str, type[NetworkPolicy] | type[Service]] = {"networkpolicies": NetworkPolicy, "services": Service}

_WRITING = [
    {"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": WRITE_VERBS},
    {"apiGroups": [""], "resources": ["services"], "verbs": WRITE_VERBS},
    {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["get", "list"]},
]
_ROLE = AgentRole("netarena-agent", [*_WRITING, *READING])


class ClusterState(NamedTuple):
    """A snapshot of all that an agent can change in the cluster: its policies and its Services."""

    policies: tuple[NetworkPolicy, ...]
    services: tuple[Service, ...]


class PolicyTenant(Tenant):
    """A tenant that holds an application whose workloads never change, and a copy of its policies and Services."""

    def __init__(self, api: Api, name: str) -> None:
        super().__init__(api, name)
        # The workloads that are installed, by their resource and real namespace.
        self._read_only: dict[tuple[str, str], list[Json]] = {}
        self._objects: dict[str, dict[str, list[Any]]] = {resource: {} for resource in WRITABLE}
        self._parsed: dict[tuple[str, str], Writable] = {}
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
        in_parallel(partial(self._prepare, namespace, _ROLE) for namespace in app.namespaces)
        wanted = _contents(app, addresses)
        # No agent can write workloads, so those that the last task had too can stay.
        read_only = {(r, self.namespaces[ns]): bodies for (r, ns), bodies in wanted.items() if r not in WRITABLE}
        kept = {place for place, bodies in read_only.items() if self._read_only.get(place) == bodies}
        stale, self._filled, self._read_only = self._filled - kept, set(kept), {}
        in_parallel(partial(self._empty, *place) for place in stale)
        in_parallel(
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
            (service.namespace, each["metadata"]["name"]): each
            for service in self.state.services
            for each in resources.endpoints(service, self._inventory, self._addresses).get(resource, ())
        }
        self._publish(resource, wanted)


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
