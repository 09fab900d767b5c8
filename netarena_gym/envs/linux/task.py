"""What every task on a routed network has."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import TypeVar

from pydantic import Field

from netarena_gym.core.task import Task
from netarena_gym.netmodel.firewall import rules_in_order
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.settings import Configuration
from netarena_gym.netmodel.topology import Segment

_MAX_SEGMENTS = 2000


class LinuxTask(Task):
    shape: str
    segments: tuple[Segment, ...] = Field(max_length=_MAX_SEGMENTS)

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(port.node for segment in self.segments for port in segment.ports))

    @property
    def routers(self) -> list[str]:
        hosts = {port.node for segment in self.segments for port in segment.hosts}
        return [node for node in self.nodes if node not in hosts]

    @abstractmethod
    def flows(self) -> list[Flow]:
        """The traffic that must work, and that must be blocked."""


LinuxTaskT = TypeVar("LinuxTaskT", bound=LinuxTask)


def structure(segments: Iterable[Segment], healthy: Configuration, kinds: Iterable[str]) -> object:
    """The kinds, and each node by its cables and its rules. Coarse on purpose: near twins share a split too."""
    cables: dict[str, list[int]] = {node: [] for node in healthy}
    for segment in segments:
        for port in segment.ports:
            cables[port.node].append(len(segment.hosts))
    chains = {node: sorted(rule.chain for rule in rules_in_order(settings)) for node, settings in healthy.items()}
    return [sorted(kinds), sorted([sorted(cables[node]), chains[node]] for node in healthy)]
