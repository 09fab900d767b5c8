"""The Pods that Deployments ask for: a stand-in for their controllers, and for part of a kubelet."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from netarena_gym.envs.k8s.cluster.resources import suffix
from netarena_gym.envs.k8s.model.application import Application, Workload
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s_incident.dataplane.protocol import NODE_RESOLVER
from netarena_gym.envs.k8s_incident.model.objects import Cluster, ConfigMap, Deployment, DnsConfig, DnsOption
from netarena_gym.envs.k8s_incident.model.programs import CLUSTER_DNS, CLUSTER_DOMAIN

_MAX_ENVIRONMENT_BYTES = 64 * 1024
_MAX_NAME_PREFIX = 46  # A Pod's name is its host name, of at most 63 characters.
_REFERENCE = re.compile(r"\$\(([^()]+)\)")


@dataclass(frozen=True)
class Pod:
    """One Pod. It keeps the template and the variables that it was started with."""

    name: str
    template: Deployment
    labels: Mapping[str, str]
    slot: int
    """The number of its network namespace, which decides its address."""
    environment: Mapping[str, str]
    problem: str = ""
    """Why its container cannot be created, if it cannot."""
    held: Mapping[str, str] = field(default_factory=dict)
    """What its program resolved long ago and still calls, by variable: an IP address, or the key of a Service."""

    @property
    def key(self) -> str:
        """Its `namespace/name`."""
        return f"{self.template.namespace}/{self.name}"

    @property
    def owner(self) -> str:
        """The key of its Deployment."""
        return self.template.key

    def as_workload(self) -> Workload:
        """Return the Pod as policies and Services see it."""
        return self.template.but(name=self.name, labels=dict(self.labels), owner=self.owner)

    def resolv_conf(self) -> str:
        """Return its `/etc/resolv.conf`, as a kubelet makes it of `dnsPolicy` and `dnsConfig`."""
        template, own = self.template, self.template.dns_config
        base = DnsConfig(nameservers=(NODE_RESOLVER,) if template.dns_policy == "Default" else ())
        if template.dns_policy.startswith("ClusterFirst"):
            domains = (f"{template.namespace}.svc.{CLUSTER_DOMAIN}", f"svc.{CLUSTER_DOMAIN}", CLUSTER_DOMAIN)
            base = DnsConfig(
                nameservers=(CLUSTER_DNS,), searches=domains, options=(DnsOption(name="ndots", value="5"),)
            )
        options = {option.name: option.value for option in (*base.options, *own.options)}
        lines = [
            ["search", *dict.fromkeys([*base.searches, *own.searches])],
            *(["nameserver", each] for each in [*dict.fromkeys([*base.nameservers, *own.nameservers])][:3]),
            ["options", *(name if value is None else f"{name}:{value}" for name, value in options.items())],
        ]
        return "".join(" ".join(words) + "\n" for words in lines if words[1:])

    def hosts(self, address: str) -> str:
        """Return its `/etc/hosts`, given its own address."""
        aliases = [f"{alias.ip}\t{' '.join(alias.hostnames)}\n" for alias in self.template.host_aliases]
        own = f"# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n{address}\t{self.name}\n"
        return own + "".join(["\n# Entries added by HostAliases.\n", *aliases] if aliases else [])


def environment_of(deployment: Deployment, cluster: Cluster) -> tuple[dict[str, str], str]:
    """Return the variables that a new Pod of a Deployment gets, or else why its container cannot be created."""
    found: dict[str, str] = {}
    for name in deployment.env_from:
        if not (source := cluster.find(ConfigMap, f"{deployment.namespace}/{name}")):
            return {}, f'configmap "{name}" not found'
        found |= source.data
    for variable in deployment.variables:
        source = cluster.find(ConfigMap, f"{deployment.namespace}/{variable.config_map}")
        if not variable.config_map:
            parts = _REFERENCE.split(variable.value)
            parts[1::2] = [found.get(name, f"$({name})") for name in parts[1::2]]
            if sum(map(len, parts)) > _MAX_ENVIRONMENT_BYTES:
                return {}, "the environment is too large"
            found[variable.name] = "".join(parts)
        elif source and variable.key in source.data:
            found[variable.name] = source.data[variable.key]
        elif not variable.optional:
            missing = f"couldn't find key {variable.key} in ConfigMap {source.key}" if source else ""
            return {}, missing or f'configmap "{variable.config_map}" not found'
    is_too_large = sum(len(f"{name}={value}".encode()) for name, value in found.items()) > _MAX_ENVIRONMENT_BYTES
    return ({}, "the environment is too large") if is_too_large else (found, "")


@dataclass(frozen=True)
class ClusterSnapshot:
    """A cluster at one moment: what is stored, and the Pods. Each change gives a new one, with no rollout under way."""

    cluster: Cluster
    pods: tuple[Pod, ...] = ()
    started: int = 0
    """How many Pods have been made so far, so that a new one has a new name."""

    @cached_property
    def inventory(self) -> Inventory:
        """The index of the Pods whose containers run."""
        running = tuple(pod.as_workload() for pod in self.pods if not pod.problem)
        return Inventory(Application.model_construct(namespaces=self.cluster.namespaces, workloads=running))

    def pods_of(self, deployment: str) -> list[Pod]:
        """Return the Pods of the Deployment with this key."""
        return [pod for pod in self.pods if pod.owner == deployment]

    def running(self) -> Counter[object]:
        """Return the Pods without their names and addresses, which is all that a needless restart leaves as it was."""
        return Counter(
            (pod.owner, frozenset(pod.labels.items()), frozenset(pod.environment.items()), *pod.held)
            for pod in self.pods
        )

    def with_pod(self, key: str, **changes: Any) -> "ClusterSnapshot":
        """Return the snapshot with other values in some fields of one Pod."""
        return replace(self, pods=tuple(replace(pod, **changes) if pod.key == key else pod for pod in self.pods))

    def reconciled(self, cluster: Cluster | None = None, deleted: Collection[str] = ()) -> "ClusterSnapshot":
        """Return the snapshot once the controllers have acted on newly stored objects, or on deleted Pods."""
        cluster, started, pods = cluster or self.cluster, self.started, []
        free = _free_slots({pod.slot for pod in self.pods})
        for deployment in cluster.workloads:
            earlier = [pod for pod in self.pods_of(deployment.key) if deployment.has_template_of(pod.template)]
            kept = [pod for pod in earlier if pod.key not in deleted][: deployment.replicas]
            if len(kept) < deployment.replicas or any(pod.problem for pod in kept):
                environment, problem = environment_of(deployment, cluster)
                kept = [replace(pod, environment=environment, problem=problem) if pod.problem else pod for pod in kept]
                prefix = deployment.name[:_MAX_NAME_PREFIX].rstrip(".")
                revision = f"{prefix}-{suffix(f'{deployment.key} {started}')}"
                revision = earlier[0].name.rpartition("-")[0] if earlier else revision
                while len(kept) < deployment.replicas:
                    started += 1
                    name = f"{revision}-{suffix(f'{revision} {started}')}"
                    kept.append(Pod(name, deployment, deployment.labels, next(free), environment, problem))
            pods += kept
        return ClusterSnapshot(cluster, tuple(pods), started)

    def restarted(self, deployments: Collection[str]) -> "ClusterSnapshot":
        """Return the snapshot after every Pod of these Deployments has been replaced."""
        return self.reconciled(deleted={pod.key for pod in self.pods if pod.owner in deployments})


def _free_slots(taken: Collection[int]) -> Iterator[int]:
    """Yield the slots that no Pod has, or had just now."""
    return (slot for slot in itertools.count() if slot not in taken)
