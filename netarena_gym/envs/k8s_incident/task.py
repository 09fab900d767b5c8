"""A Kubernetes incident: a healthy cluster with its documents, the faults in it, and the right answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from ipaddress import IPv4Address
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from netarena_gym.core.task import TaskData
from netarena_gym.envs.k8s.model.application import DNS, Namespace
from netarena_gym.envs.k8s.model.policy import ObjectName, PortNumber
from netarena_gym.envs.k8s_incident.model import corefile
from netarena_gym.envs.k8s_incident.model.objects import (
    Cluster,
    ClusterObject,
    ConfigMap,
    Deployment,
    ServiceOrAlias,
    Word,
    key_of,
    reference_to,
)
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot, environment_of
from netarena_gym.envs.k8s_incident.model.programs import BIND_VARIABLE, ExternalHost, Program
from netarena_gym.envs.tickets.world import TicketTask

MAX_DEPLOYMENTS = 80
CATEGORIES = {
    "policy": "a NetworkPolicy",
    "service": "a Service",
    "labels": "those of a namespace, a Pod template or a Pod",
    "pods": "replicas, probes, container ports, what a running Pod has kept",
    "config": "variables, and the ConfigMaps that fill them",
    "dns": "the Corefile, dnsPolicy, dnsConfig, hostAliases",
}


class RepairStage(IntEnum):
    """When a fault is repaired. Within a stage, the generator looks for an order that does no harm."""

    PREPARE = 0
    """What a restart or a lookup would stumble over is put right."""
    ACCESS = 1
    """Policies and labels come to allow just what the documents do."""
    SERVE = 2
    """Pods start, get ready and receive traffic, which by now is allowed."""
    RETIRE = 3
    """What only the old Pods needed is closed."""


def _check_corefile(stored: ClusterObject | None) -> None:
    """Raise `ValueError` unless CoreDNS's ConfigMap is there, with a Corefile that can run."""
    corefile.parse(stored.data.get(corefile.COREFILE_KEY, "") if isinstance(stored, ConfigMap) else "")


class ClusterFault(TaskData):
    """One cause: an object in its `right` form and in its `wrong` form, of which either may be None for no object."""

    kind: str
    category: str
    right: ClusterObject | None
    wrong: ClusterObject | None
    stage: RepairStage
    seen_in: Literal["both", "store", "pods"] = "both"
    """Where the wrong form is. It may be stored since the Pods started, or live on only in Pods that have started."""
    may_stay: bool = False
    """Whether the wrong setting is harmless in itself, as at one end of a mismatch."""
    held: dict[Word, Word] = Field(default={}, max_length=4)
    """For a fault in one Pod, the addresses that its program holds: see `Pod.held`."""
    also: tuple[tuple[Word, Word], ...] = Field(default=(), max_length=16)
    """Further objects and categories that name the cause as truly."""

    @model_validator(mode="after")
    def _is_one_object(self) -> Self:
        """Refuse a fault without an object, whose two forms are different objects, or that no cluster can have."""
        if len({(type(form), key_of(form)) for form in (self.right, self.wrong) if form}) != 1:
            raise ValueError("a fault is about one object")
        if isinstance(self.target, Deployment | Namespace) and not (self.right and self.wrong):
            raise ValueError("a fault can neither add nor delete a Deployment or a namespace")
        if self.seen_in != "both" and not isinstance(self.target, Deployment | ConfigMap):
            raise ValueError("a Pod keeps only what it has from a Deployment or a ConfigMap")
        if self.held and not (isinstance(self.target, Deployment) and self.seen_in == "pods"):
            raise ValueError("only a running Pod holds an address")
        for address in (each for each in self.held.values() if "/" not in each):
            IPv4Address(address)
        if reference_to(self.target) == ("configmaps", corefile.COREFILE_MAP):
            _check_corefile(self.wrong)
        return self

    @property
    def target(self) -> ClusterObject:
        """The object that the fault is about: its wrong form, or its right form if it has been deleted."""
        target = self.wrong or self.right
        assert target
        return target


class DeniedUse(TaskData):
    """Traffic that the policy denies, and that a ticket complains of all the same."""

    source: Word
    target: Word
    """The key of a Deployment, or the name of a host outside the cluster."""
    port: PortNumber


class ClusterSite(TaskData):
    """A healthy cluster, which is the intent."""

    cluster: Cluster
    programs: dict[Word, Program] = Field(max_length=MAX_DEPLOYMENTS)
    """The program of each Deployment, by its key."""
    externals: tuple[ExternalHost, ...] = Field(default=(), max_length=16)
    wildcards: tuple[ExternalHost, ...] = Field(default=(), max_length=4)
    """The hosts outside that nobody means to call."""
    home: ObjectName
    """The namespace that is kubectl's default."""
    read_only: tuple[ObjectName, ...] = ()
    """The namespaces of other teams."""

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        """Refuse a site that is too large, or whose parts name what it lacks."""
        cluster = self.cluster
        if len(objects := cluster.objects()) > 12 * MAX_DEPLOYMENTS or len(cluster.namespaces) > MAX_DEPLOYMENTS:
            raise ValueError(f"a cluster has at most {12 * MAX_DEPLOYMENTS} objects, in {MAX_DEPLOYMENTS} namespaces")
        listed = (cluster.namespaces, cluster.workloads, cluster.services, cluster.config_maps, cluster.policies)
        if sum(map(len, listed)) > len(objects):
            raise ValueError("the cluster lists an object twice")
        deployments = {each.key for each in cluster.workloads}
        targets = {*(each.key for each in cluster.services), *(each.name for each in self.externals)}
        namespaces = {self.home, *(key.partition("/")[0] for _, key in objects)}
        unknown = (deployments ^ self.programs.keys()) | ({DNS.key} - deployments)
        unknown |= {call.target for program in self.programs.values() for call in program.calls} - targets
        unknown |= {call.alias for each in self.programs.values() for call in each.calls if call.alias} - targets
        unknown |= {each.canary_of for each in self.programs.values() if each.canary_of} - deployments
        if unknown := unknown | (namespaces - {each.name for each in cluster.namespaces}):
            raise ValueError(f"the cluster, or its list of programs, lacks {min(unknown)!r}")
        for key, program in self.programs.items():
            if unset := {call.variable for call in program.calls} - self.healthy_environment(key).keys():
                raise ValueError(f"{key} lacks the variable {min(unset)!r}")
        _check_corefile(cluster.find(ConfigMap, corefile.COREFILE_MAP))
        return self

    def is_ours(self, key: str) -> bool:
        """Return whether the agent may change the object or namespace with this key."""
        return key.partition("/")[0] not in self.read_only

    def label(self, key: str) -> str:
        """Return what documents and tickets call a Deployment or a Service: its name alone, if that is unambiguous."""
        name = key.partition("/")[2]
        namesakes = [other for other in self.programs if other != key and other.endswith(f"/{name}")]
        is_clear = self.is_ours(key) and not any(map(self.is_ours, namesakes))
        return name if name and is_clear else key

    def with_faults(self, faults: Sequence[ClusterFault]) -> ClusterSnapshot:
        """Return the cluster as it runs with some faults."""
        stored = started_with = self.cluster
        for fault in faults:
            stored = stored if fault.seen_in == "pods" else stored.with_object(fault.right, fault.wrong)
            if fault.seen_in in ("both", "store" if isinstance(fault.target, Deployment) else "pods"):
                started_with = started_with.with_object(fault.right, fault.wrong)
        snapshot = replace(ClusterSnapshot(started_with).reconciled(), cluster=stored)
        for fault in (each for each in faults if each.seen_in != "both"):
            if isinstance(fault.right, Deployment) and isinstance(fault.wrong, Deployment):
                pods, is_stored = snapshot.pods_of(fault.right.key), fault.seen_in == "store"
                for pod in pods if is_stored else pods[-1:]:  # All were put right by hand, or one has gone wrong.
                    labels = (fault.right if is_stored else fault.wrong).labels
                    snapshot = snapshot.with_pod(pod.key, labels=labels, held=fault.held)
        return snapshot

    def healthy_environment(self, key: str) -> dict[str, str]:
        """Return the variables of a healthy Pod of a Deployment."""
        return environment_of(self.cluster.get(Deployment, key), self.cluster)[0]

    def variables_read(self, key: str, environment: Mapping[str, str]) -> tuple[str | None, ...]:
        """Return the values that a Deployment's program reads from an environment."""
        return tuple(map(environment.get, [BIND_VARIABLE, *(call.variable for call in self.programs[key].calls)]))

    def restarts_for(self, fault: ClusterFault) -> list[str]:
        """Return the keys of the Deployments that the usual repair of a fault restarts, after any write."""
        if isinstance(fault.wrong, Deployment) and fault.seen_in == "pods":
            return [fault.wrong.key]
        if not isinstance(fault.target, ConfigMap) or fault.seen_in == "store":
            return []
        faulty = self.cluster.with_object(fault.right, fault.wrong)
        started = {each.key: environment_of(each, faulty) for each in faulty.workloads}
        return [
            key
            for key, (environment, problem) in started.items()
            if not problem
            and self.variables_read(key, environment) != self.variables_read(key, self.healthy_environment(key))
        ]

    def steps_of_repair(self, snapshot: ClusterSnapshot, fault: ClusterFault) -> list[ClusterSnapshot]:
        """Return the states that the usual repair of a fault leads through: one after its write, and each restart."""
        is_stored = fault.seen_in != "pods"
        steps = [snapshot.reconciled(snapshot.cluster.with_object(fault.wrong, fault.right)) if is_stored else snapshot]
        for key in self.restarts_for(fault):
            steps.append(steps[-1].restarted([key]))
        return steps


class K8sIncidentTask(TicketTask):
    """A cluster, the faults in it, and what the ticket may say. The ticket's true complaints follow from the faults."""

    outline: Annotated[str, Field(max_length=200)]
    """The features that decide the split, together with the leading kind."""
    site: ClusterSite
    faults: tuple[ClusterFault, ...] = Field(max_length=24)
    """The causes, in an order in which they can be repaired safely."""
    denied: DeniedUse | None = None
    unreported: tuple[str, ...] = ()
    """The kinds whose symptoms nobody has noticed."""
    ticket_seed: int

    @model_validator(mode="after")
    def _fits_the_site(self) -> Self:
        """Refuse faults and complaints that are about what the site lacks."""
        objects = [*self.site.cluster.objects().values()]
        for fault in self.faults:
            is_new = not fault.right
            has_place = any(
                each.name == key_of(fault.target).partition("/")[0] for each in self.site.cluster.namespaces
            )
            if not (has_place and (is_new or fault.right in objects)):
                raise ValueError(f"a fault is about {key_of(fault.target)!r}, which the cluster lacks")
            if fault.held and fault.held.keys() - {e.variable for e in self.site.programs[key_of(fault.target)].calls}:
                raise ValueError(f"{key_of(fault.target)} holds an address that it does not call")
            if not all(self.site.cluster.find(ServiceOrAlias, key) for key in fault.held.values() if "/" in key):
                raise ValueError(f"{key_of(fault.target)} holds the address of a Service that the cluster lacks")
        known = {*self.site.programs, *(each.name for each in self.site.externals)}
        if self.denied and not (self.denied.source in self.site.programs and self.denied.target in known):
            raise ValueError("the denied traffic is between workloads that the cluster lacks")
        return self

    def start(self) -> ClusterSnapshot:
        """Return the cluster as the agent finds it."""
        return self.site.with_faults(self.faults)

    def structure(self) -> object:
        """Return what decides the split: the composition of the site's main features and the leading kind."""
        return [self.outline, *self.kinds[:1]]
