"""Predicting which checks fail, without running anything. The generator uses it, and no reward comes from it.

It knows policies, labels, Services and replicas exactly. It takes any other probe, address or resolver setting than the
healthy one to fail, and it knows nothing of the Corefile.
"""

import itertools
from collections.abc import Sequence

from netarena_gym.envs.k8s.model.ports import NO_PORTS
from netarena_gym.envs.k8s_incident.backends import CallResult, TrafficResults
from netarena_gym.envs.k8s_incident.grading.access import AccessIntent, Reachability
from netarena_gym.envs.k8s_incident.grading.checks import ClusterCheck
from netarena_gym.envs.k8s_incident.grading.traffic import TrafficIntent
from netarena_gym.envs.k8s_incident.model.objects import Deployment, ServiceOrAlias
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot, Pod
from netarena_gym.envs.k8s_incident.model.programs import BIND_VARIABLE
from netarena_gym.envs.k8s_incident.model.routes import ServiceEntry, service_routes
from netarena_gym.envs.k8s_incident.task import ClusterFault, ClusterSite


class ClusterSimulator:
    """Tells what faults do to one healthy site."""

    def __init__(self, site: ClusterSite) -> None:
        self._site = site
        self.access, self._traffic = AccessIntent(site), TrafficIntent(site)
        self._healthy = {each.key: each for each in site.cluster.workloads}
        self._environments = {key: site.healthy_environment(key) for key in site.programs}
        self._lookups = {host.name: [*map(str, host.addresses)] for host in site.externals}

    def failing_with(self, faults: Sequence[ClusterFault]) -> set[ClusterCheck]:
        """Return the checks that fail with some faults in place."""
        return self.failing(self._site.with_faults(faults))

    def failing(self, snapshot: ClusterSnapshot) -> set[ClusterCheck]:
        """Return the checks that fail in a snapshot."""
        found = self.access.reachability(snapshot)
        return self.access.failing(found) | self._traffic.failing(snapshot, self._predicted(snapshot, found))

    def has_trap(self, faults: Sequence[ClusterFault]) -> bool:
        """Return whether it does harm to repair one of some faults first."""
        start = self._site.with_faults(faults)
        failing = self.failing(start)
        return any(self.failing(self._site.steps_of_repair(start, fault)[-1]) - failing for fault in faults)

    def safe_order(self, faults: Sequence[ClusterFault]) -> list[ClusterFault] | None:
        """Return faults in an order in which no repair does harm, stage by stage, or None if none is found."""
        snapshot, left, order = self._site.with_faults(faults), sorted(faults, key=lambda fault: fault.stage), []
        failing = self.failing(snapshot)
        while left:
            for fault in (each for each in left if each.stage == left[0].stage):
                steps = self._site.steps_of_repair(snapshot, fault)
                after = [failing, *map(self.failing, steps)]
                if all(later <= earlier for earlier, later in itertools.pairwise(after)):
                    break
            else:
                return None
            snapshot, failing = steps[-1], after[-1]
            order.append(left.pop(left.index(fault)))
        return None if failing else order

    def _predicted(self, snapshot: ClusterSnapshot, found: Reachability) -> TrafficResults:
        """Return what the traffic of a snapshot is expected to meet."""
        running = [pod for pod in snapshot.pods if not pod.problem]
        ready = frozenset(pod.key for pod in running if self._is_ready(pod))
        routes, calls = service_routes(snapshot, ready), {}
        for pod in running:
            source, healthy = found.stand_ins[pod.key], self._environments[pod.owner]
            resolves = _resolver(pod.template) == _resolver(self._healthy[pod.owner])
            for call in self._site.programs[pod.owner].calls:
                aliases = [
                    each.find(ServiceOrAlias, call.alias)
                    for each in (snapshot.cluster, self._site.cluster)
                    if call.alias
                ]
                if (
                    resolves
                    and call.variable not in pod.held
                    and aliases[:1] == aliases[1:]
                    and pod.environment.get(call.variable) == healthy[call.variable]
                ):
                    servers = [
                        f"{key}:{port}"
                        if found.flows.get((source, found.stand_ins[key]), NO_PORTS).has("TCP", port)
                        else ""
                        for key, port in routes.get(ServiceEntry(call.target, "TCP", call.port), ())
                    ]
                    servers = [f"{call.target}:{call.port}"] if call.is_external else servers
                    calls[pod.key, call.variable] = CallResult(call.host, servers or [""])
        return TrafficResults(ready, calls, self._lookups)

    def _is_ready(self, pod: Pod) -> bool:
        """Return whether a Pod has the healthy probe, and listens where the healthy one does."""
        listens_as_usual = pod.environment.get(BIND_VARIABLE) == self._environments[pod.owner].get(BIND_VARIABLE)
        return listens_as_usual and pod.template.probe == self._healthy[pod.owner].probe


def _resolver(deployment: Deployment) -> tuple[object, ...]:
    """Return all of a Deployment's settings by which its Pods resolve names."""
    return deployment.dns_policy, deployment.dns_config, deployment.host_aliases
