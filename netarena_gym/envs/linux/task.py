"""The base of tasks on Linux networks."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from pydantic import Field

from netarena_gym.core.task import Task
from netarena_gym.netmodel.firewall import rules_in_order
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.settings import Setting
from netarena_gym.netmodel.topology import Segment

_MAX_SEGMENTS = 2000


class LinuxTask(Task):
    """A task on a network of Linux routers and hosts: its shape in words, and its subnets and links."""

    shape: str
    segments: tuple[Segment, ...] = Field(max_length=_MAX_SEGMENTS)

    @property
    def nodes(self) -> list[str]:
        """The names of all routers and hosts."""
        return list(dict.fromkeys(port.node for segment in self.segments for port in segment.ports))

    @property
    def routers(self) -> list[str]:
        """The names of the nodes that are not hosts."""
        hosts = {port.node for segment in self.segments for port in segment.hosts}
        return [node for node in self.nodes if node not in hosts]

    def routers_and_link_addresses(self) -> set[str]:
        """Return the routers' names, and their addresses on the links between them."""
        return {*self.routers, *(port.address for link in self.segments if not link.switched for port in link.ports)}

    @abstractmethod
    def flows(self) -> list[Flow]:
        """Return the traffic that must work, and the traffic that must be blocked."""


LinuxTaskT = TypeVar("LinuxTaskT", bound=LinuxTask)


def structure(segments: Iterable[Segment], healthy: Mapping[str, Sequence[Setting]], kinds: Iterable[str]) -> object:
    """Return what decides a task's split: its kinds, and each node's cables and firewall chains.

    It is coarse on purpose, so that nearly equal tasks share a split too.
    """
    cables: dict[str, list[int]] = {node: [] for node in healthy}
    for segment in segments:
        hosts = len(segment.hosts)
        for port in segment.ports:
            cables[port.node].append(hosts)
    chains = {node: sorted(rule.chain for rule in rules_in_order(settings)) for node, settings in healthy.items()}
    return [sorted(kinds), sorted([sorted(cables[node]), chains[node]] for node in healthy)]
