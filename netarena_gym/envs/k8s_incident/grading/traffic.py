"""Comparing what real traffic meets with what the healthy cluster's Services, replicas and names promise."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address

from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.outside import POD_NETWORK, SERVICE_NETWORK
from netarena_gym.envs.k8s_incident.backends import CallResult, TrafficResults
from netarena_gym.envs.k8s_incident.grading.checks import ClusterCheck
from netarena_gym.envs.k8s_incident.model import corefile
from netarena_gym.envs.k8s_incident.model.objects import Cluster, ConfigMap
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot
from netarena_gym.envs.k8s_incident.model.programs import Dependency, full_name
from netarena_gym.envs.k8s_incident.model.routes import ServiceEntry, service_routes
from netarena_gym.envs.k8s_incident.task import ClusterSite

_NO_CALL = CallResult("", [""])


def intended_routes(site: ClusterSite) -> dict[ServiceEntry, set[tuple[str, int]]]:
    """Return the Deployments, with their ports, that each port of each Service is meant to lead to."""
    healthy = ClusterSnapshot(site.cluster).reconciled()
    owners = {pod.key: pod.owner for pod in healthy.pods}
    routes = service_routes(healthy, owners).items()
    return {entry: {(owners[pod], port) for pod, port in backends} for entry, backends in routes if backends}


def _pinned_addresses(cluster: Cluster) -> set[IPv4Address]:
    """Return the addresses that the Corefile gives as answers of its own, through `hosts` or `template`."""
    stored, found = cluster.find(ConfigMap, corefile.COREFILE_MAP), set()
    for line in corefile.lines_of(stored.data[corefile.COREFILE_KEY]) if stored else ():
        for text in re.findall(r"\d+(?:\.\d+){3}", line) if re.search(": (hosts|template): ", line) else ():
            with suppress(ValueError):
                found.add(IPv4Address(text))
    return found


class TrafficIntent:
    """What a site's calls, Services, replicas and names are meant to do."""

    def __init__(self, site: ClusterSite) -> None:
        self._site = site
        self.routes = intended_routes(site)

    def failing(self, snapshot: ClusterSnapshot, traffic: TrafficResults) -> set[ClusterCheck]:
        """Return the checks that fail in a snapshot, given the results of its traffic."""
        owners = {pod.key: pod.owner for pod in snapshot.pods}
        failing = set(self._of_services(snapshot, traffic, owners))
        for key, program in self._site.programs.items():
            pods = [pod.key for pod in snapshot.pods_of(key)]
            if len(traffic.ready.intersection(pods)) < program.min_replicas:
                failing.add(ClusterCheck("replicas", (key,), f"{key} must have {program.min_replicas} ready Pods"))
            for call in program.calls:
                results = [traffic.calls.get((pod, call.variable), _NO_CALL) for pod in pods] or [_NO_CALL]
                failing.update(self._of_call(key, call, results, owners))
        pinned = _pinned_addresses(snapshot.cluster)
        if any(address in SERVICE_NETWORK or address in POD_NETWORK for address in pinned):
            failing.add(ClusterCheck("pinned", (DNS.key,), "the Corefile must fix no address of a Service or a Pod"))
        for host in self._site.externals:
            if set(traffic.lookups[host.name]) != set(map(str, host.addresses)) or pinned.intersection(host.addresses):
                failing.add(ClusterCheck("lookup", (DNS.key, host.name), f"the cluster's DNS must resolve {host.name}"))
        return failing

    def _of_services(
        self, snapshot: ClusterSnapshot, traffic: TrafficResults, owners: dict[str, str]
    ) -> Iterator[ClusterCheck]:
        """Yield the failing checks that each Service leads to all the ready Pods of its workloads, and to no others."""
        routes = service_routes(snapshot, traffic.ready)
        for entry, meant in self.routes.items():
            name, behind = f"the Service {entry.service}, on {entry.protocol} {entry.port},", routes.get(entry, [])
            for key, port in meant:
                pods = [(pod.key, port) for pod in snapshot.pods_of(key) if pod.key in traffic.ready]
                if not pods or not set(behind).issuperset(pods):
                    yield ClusterCheck("service", (key,), f"{name} must lead to every ready Pod of {key}")
            if any((owners[pod], port) not in meant for pod, port in behind):
                yield ClusterCheck("misroute", (min(meant)[0],), f"{name} must lead to no other Pod or port")

    def _of_call(
        self, key: str, call: Dependency, results: list[CallResult], owners: dict[str, str]
    ) -> Iterator[ClusterCheck]:
        """Yield the failing checks of one Deployment's calls to one dependency. A bad call can still get worse."""
        meant = self.routes.get(ServiceEntry(call.target, "TCP", call.port), {(call.target, call.port)})
        answers = [server.rpartition(":") for result in results for server in result.servers]
        are_right = [bool(name) and (owners.get(name, name), int(port)) in meant for name, _, port in answers]
        names = {call.host, *([full_name(call.alias)] if call.alias else [])}
        demands = {
            "outage": (any(are_right), "must get answers from"),
            "call": (all(are_right), "must always get an answer from"),
            "stray": (sum(are_right) == sum(bool(name) for name, *_ in answers), "must meet no other server than"),
            "naming": (all(are_right) and all(each.name in names for each in results), "must go by the DNS name of"),
        }
        for kind, (holds, words) in demands.items():
            if not holds:
                yield ClusterCheck(kind, (key, call.target), f"{key} {words} {call.target}", variable=call.variable)
