"""All that runs in an environment's worker: the Pods' network, and the agent's shell, which cannot reach it."""

from collections.abc import Mapping, Sequence
from typing import Any

from netarena_gym.envs.k8s.cluster.workstation import Workstation
from netarena_gym.envs.k8s.dataplane.pods import PodNetwork
from netarena_gym.envs.k8s.dataplane.traffic import ConnectionAttempt, PodTraffic


class ClusterService(Workstation):
    """The object in the worker that runs the agent's shell, and sends test traffic between the Pods.

    `K8sWorld` and `ConnectivityVerifier` call its methods. It is no Kubernetes Service.
    """

    def __init__(self, parent_socket: int, lease: int) -> None:
        super().__init__(parent_socket, lease)
        self._network = PodNetwork()
        self._traffic = PodTraffic(self._network)
        self._declared: Sequence[Sequence[Any]] = []

    def load(self, pods: int, listeners: Sequence[Sequence[Any]]) -> None:
        """Prepare for a task: have at least this many Pods, and listen on each address, protocol and port given."""
        self._network.grow(pods)
        self._declared = listeners
        self._traffic.listen_only_on(self._declared)

    def enforce(self, chains: Mapping[str, Sequence[str]]) -> None:
        """Replace the rules of these nftables chains."""
        self._network.enforce(chains)

    def send(self, attempts: Sequence[Sequence[Any]], listeners: Sequence[Sequence[Any]]) -> list[str]:
        """Try connections, and return the results of `Traffic.send()`.

        `listeners` are opened beside the Pods' own meanwhile, so that a closed port is never taken for a blocked one.
        """
        self._traffic.listen_only_on([*self._declared, *listeners])
        try:
            return self._traffic.send([ConnectionAttempt(*attempt) for attempt in attempts])
        finally:
            self._traffic.listen_only_on(self._declared)
