"""The two interfaces behind an incident: a control plane that stores objects, and a data plane that runs Pods.

The world, the grader and the oracle know only these, so that a user's own cluster can be a later back end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from netarena_gym.core.world import Budget
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot, Pod
from netarena_gym.envs.k8s_incident.task import ClusterSite


class PodCondition(NamedTuple):
    """What a kubelet knows of a Pod whose container has been created."""

    address: str
    unready: str = ""
    """Why it is not ready, if it is not."""
    has_crashed: bool = False


class CallResult(NamedTuple):
    """What one Pod meets when it calls one of its dependencies, often enough to reach each server behind the name."""

    name: str
    """The full name under which the cluster's DNS gave the address, or "" if the address came from elsewhere."""
    servers: Sequence[str]
    """For each attempt, the key of the Pod or the name of the host that answered, with its port, or else ""."""


class TrafficResults(NamedTuple):
    """What real traffic shows of one state of the cluster."""

    ready: frozenset[str]
    """The keys of the Pods that are ready."""
    calls: Mapping[tuple[str, str], CallResult]
    """By the key of a Pod, and the variable that holds the address."""
    lookups: Mapping[str, Sequence[str]]
    """The addresses that the cluster's DNS gives for the name of each external host."""


class ExecRequest(NamedTuple):
    """A program to run in a Pod, for `kubectl exec`."""

    command: Sequence[str]
    input: bytes
    budget: Budget
    joins_streams: bool
    """Whether standard error goes where standard output does, so that the two can keep their order."""


class ExecResult(NamedTuple):
    """The result of a program that ran in a Pod."""

    output: bytes
    errors: bytes
    status: int
    seconds: float
    commands: int


class DataPlane(ABC):
    """What runs a cluster's Pods and carries their traffic."""

    @abstractmethod
    def load(self, site: ClusterSite) -> None:
        """Forget the last cluster, and get ready to run this one's programs."""

    @abstractmethod
    def apply(self, snapshot: ClusterSnapshot, service_addresses: Mapping[str, str]) -> dict[str, PodCondition]:
        """Make the Pods, Services, policies and DNS those of a snapshot. Return each Pod's condition, by its key."""

    @abstractmethod
    def probe(self) -> TrafficResults:
        """Have every Pod call each of its dependencies, in a way that leaves no line in a log."""

    @abstractmethod
    def execute(self, pod: Pod, request: ExecRequest) -> ExecResult:
        """Run an untrusted program in a Pod."""

    @abstractmethod
    def logs(self, pod: Pod) -> list[str]:
        """Return the lines that a Pod has logged."""

    @abstractmethod
    def close(self) -> None:
        """End every process. It is safe to call twice."""


@dataclass
class ScriptRecord:
    """What one script of the agent's has done."""

    output: str = ""
    seconds: float = 0.0
    commands: int = 0
    wasted: int = 0
    """How many of its writes failed or changed nothing."""
    forbidden: list[str] = field(default_factory=list)
    """Its attempts to write in other teams' namespaces, in words."""


class ClusterControl(ABC):
    """What stores a cluster's objects, runs the agent's kubectl against them, and keeps a `DataPlane` in step."""

    @abstractmethod
    def install(self, site: ClusterSite, start: ClusterSnapshot) -> None:
        """Replace the last cluster with this one."""

    @abstractmethod
    def run(self, script: str, budget: Budget, on_change: Callable[[ClusterSnapshot], None]) -> ScriptRecord:
        """Run an untrusted script. Call `on_change` after each write, once the data plane has followed it."""

    @abstractmethod
    def restart_all(self) -> ClusterSnapshot:
        """Replace every Pod, and return the cluster then."""

    @abstractmethod
    def close(self) -> None:
        """End every process. It is safe to call twice."""
