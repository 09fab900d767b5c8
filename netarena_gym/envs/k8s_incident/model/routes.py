"""Where Services lead: a stand-in for the EndpointSlice controller."""

from collections.abc import Collection
from typing import NamedTuple

from netarena_gym.envs.k8s.model.ports import Protocol
from netarena_gym.envs.k8s.model.reach import Backend
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot


class ServiceEntry(NamedTuple):
    """One port of one Service."""

    service: str
    protocol: Protocol
    port: int


def service_routes(snapshot: ClusterSnapshot, ready: Collection[str]) -> dict[ServiceEntry, list[Backend]]:
    """Return the Pods and ports behind each port of each Service, given the keys of the Pods that are ready."""
    return {
        ServiceEntry(service.key, port.protocol, port.port): [
            backend for backend in snapshot.inventory.backends(service, port) if backend[0] in ready
        ]
        for service in snapshot.cluster.services
        for port in service.ports
    }
