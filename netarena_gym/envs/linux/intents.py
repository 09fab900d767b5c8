"""Intents: what a network is meant to carry and to block. The checks and the brief both come from them."""

from collections.abc import Iterable, Iterator, Sequence

from netarena_gym.core.task import TaskData
from netarena_gym.netmodel.firewall import PortNumber, Protocol
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.topology import Ip, Name, Port, Segment

_MAX_FLOWS = 500_000  # Several times those of the largest network that can be drawn.


class Intent(TaskData):
    """The demand that one kind of traffic, from the hosts of some subnets to a target, works or is blocked."""

    sources: tuple[Name, ...]
    """The subnets whose hosts send."""
    target: Name
    """A host, every host of a subnet, or the sources' own router."""
    without: Name | None = None
    """A host of those subnets that it does not apply to."""
    protocol: Protocol
    port: PortNumber = 0
    allowed: bool = True
    published_address: Ip | None = None
    published_port: PortNumber = 0
    masqueraded_as: Ip | None = None


class Directory:
    """An index of a network's subnets and hosts, which expands intents into flows."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.lans = {segment.name: segment for segment in segments if segment.switched}
        self.lan_of = {port.node: lan for lan in self.lans.values() for port in lan.hosts}
        self.hosts = {port.node: port for lan in self.lans.values() for port in lan.hosts}

    def ends(self, intent: Intent) -> tuple[list[Port], Sequence[Port]]:
        """Return the ports that send an intent's traffic, and those that receive it."""
        sources = [port for lan in intent.sources for port in self.lans[lan].hosts if port.node != intent.without]
        if intent.target in self.lans:
            return sources, [port for port in self.lans[intent.target].hosts if port.node != intent.without]
        return sources, [self.hosts.get(intent.target) or self.lans[intent.sources[0]].gateway]

    def flows(self, intents: Iterable[Intent]) -> Iterator[Flow]:
        """Yield one flow for each sender and each receiver of each intent."""
        count = 0
        for intent in intents:
            sources, targets = self.ends(intent)
            if (count := count + len(sources) * len(targets)) > _MAX_FLOWS:
                raise ValueError(f"the task's intents stand for more than {_MAX_FLOWS:,} flows")
            yield from (
                flow(intent, source, target) for source in sources for target in targets if source is not target
            )


def flow(intent: Intent, source: Port, target: Port) -> Flow:
    """Return an intent's flow between one pair of ports."""
    return Flow(
        source=source.node,
        target=target.node,
        protocol=intent.protocol,
        allowed=intent.allowed,
        address=intent.published_address or target.address,
        port=intent.published_port if intent.published_address else intent.port,
        source_address=intent.masqueraded_as or source.address,
        target_address=target.address,
        target_port=intent.port,
    )
