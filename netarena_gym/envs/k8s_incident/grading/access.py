"""Comparing what the policies allow, on every port, with what they allow in the healthy cluster."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Network
from typing import NamedTuple

from netarena_gym.envs.k8s.model.application import DNS, Application, Workload
from netarena_gym.envs.k8s.model.outside import OutsideRange, named_ranges, outside_ranges
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, NO_PORTS, Ports
from netarena_gym.envs.k8s.model.reach import Flows, Inventory, Pair
from netarena_gym.envs.k8s_incident.grading.checks import ClusterCheck
from netarena_gym.envs.k8s_incident.model.objects import Cluster
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot
from netarena_gym.envs.k8s_incident.task import ClusterSite

NEW_POD = "a new Pod"
"""The name of a Pod without labels that might be started in a namespace. It shows whether default-deny holds."""


class Reachability(NamedTuple):
    """What the policies allow in one snapshot. Pods that policies cannot tell apart have one stand-in."""

    flows: Flows
    outside: Sequence[OutsideRange]
    stand_ins: dict[str, str]
    """The key that stands for each running Pod in `flows`."""
    owners: dict[str, str]
    """The Deployment of each stand-in."""


class AccessIntent:
    """The traffic that a healthy site allows. It must all be possible, and nothing else.

    Args:
        site: the healthy site.
        faulty: the policies of its faults, whose address ranges the checks tell apart too.
    """

    def __init__(self, site: ClusterSite, faulty: Iterable[NetworkPolicy] = ()) -> None:
        self._site, cluster = site, site.cluster
        own = [each.name for each in cluster.namespaces if site.is_ours(each.name) and each.name != DNS.namespace]
        self._new_pods = tuple(Workload(namespace=name, name="new").but(name=NEW_POD) for name in own)
        self._ranges = named_ranges([*cluster.policies, *faulty])
        self.outside = outside_ranges(self._ranges)
        self.inventory = self.templates(cluster)
        guarded = self.inventory.permits(cluster.policies, "ingress", ())
        self._unguarded_new_pods = {pod.key for pod in self._new_pods} - guarded.keys()
        self._allowed = functools.cache(lambda outside: self.inventory.allowed(cluster.policies, outside))

    @property
    def flows(self) -> Flows:
        """The ports that are meant to be open, between Deployments, new Pods and the `outside` ranges."""
        return self._allowed(self.outside)

    def templates(self, cluster: Cluster) -> Inventory:
        """Return the index of a cluster's Pod templates, and of the new Pods."""
        return self._index(cluster, cluster.workloads)

    def reachability(self, snapshot: ClusterSnapshot) -> Reachability:
        """Work out what the policies allow between a snapshot's running Pods."""
        firsts: dict[object, Workload] = {}
        stand_ins = {
            key: firsts.setdefault((pod.owner, frozenset(pod.labels.items())), pod).key
            for key, pod in snapshot.inventory.workloads.items()
        }
        outside = outside_ranges(self._ranges | named_ranges(snapshot.cluster.policies))
        flows = self._index(snapshot.cluster, firsts.values()).allowed(snapshot.cluster.policies, outside)
        return Reachability(flows, outside, stand_ins, {pod.key: pod.owner or "" for pod in firsts.values()})

    def failing(self, found: Reachability) -> set[ClusterCheck]:
        """Return a check for each pair and port that is open and must not be, or that is blocked for any Pod."""
        wanted, members = self._allowed(found.outside), {each.name: [each.name] for each in found.outside}
        for key, owner in found.owners.items():
            members.setdefault(owner, []).append(key)
        failing: set[ClusterCheck] = set()
        for (source, target), ports in found.flows.items():
            pair = found.owners.get(source, source), found.owners.get(target, target)
            if ports != (allowed := wanted.get(pair, NO_PORTS)) and pair[0] != pair[1]:
                failing.update(
                    () if target in self._unguarded_new_pods else self._checks("hole", pair, ports - allowed)
                )
        for pair, ports in wanted.items():
            if not (pair[0].endswith(NEW_POD) or pair[1].endswith(NEW_POD)):
                opened = [
                    found.flows.get((s, t), NO_PORTS)
                    for s in members.get(pair[0], ())
                    for t in members.get(pair[1], ())
                ]
                for actual in (each for each in opened or [NO_PORTS] if each != ports):
                    failing.update(self._checks("blocked", pair, ports - actual))
        return failing

    def _index(self, cluster: Cluster, workloads: Iterable[Workload]) -> Inventory:
        """Return the index of some workloads, with the new Pods, in a cluster's namespaces."""
        return Inventory(
            Application.model_construct(namespaces=cluster.namespaces, workloads=(*workloads, *self._new_pods))
        )

    def _checks(self, kind: str, pair: Pair, ports: Ports) -> Iterator[ClusterCheck]:
        """Yield a check for each of these ports on which the destination listens, and one for all the rest."""
        source, target = map(self._known_name, pair)
        program, verb = self._site.programs.get(target), "may" if kind == "blocked" else "may not"
        served = [(port.protocol, port.container_port) for port in program.listens] if program else []
        for protocol, number in served if program else [("TCP", host.port) for host in self._site.externals]:
            if ports.has(protocol, number):
                ports -= Ports.of(protocol, number)
                yield ClusterCheck(
                    kind, (source, target), f"{source} {verb} reach {target} on {protocol} {number}", number
                )
        if ports & ALL_PORTS:
            yield ClusterCheck(kind, (source, target), f"{source} {verb} reach {target} on further ports")

    def _known_name(self, name: str) -> str:
        """Return a workload's key as it is, and for an outside range, the narrowest of the task's own that holds it."""
        if name in self.inventory.workloads:
            return name
        holding = (each for each in self.outside if IPv4Network(name).subnet_of(IPv4Network(each.name)))
        return max(holding, key=lambda each: each.network.prefixlen, default=self.outside[0]).name
