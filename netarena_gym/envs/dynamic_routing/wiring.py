"""A network's cabling, as its routers see it."""

from collections.abc import Sequence
from typing import NamedTuple

from netarena_gym.netmodel.topology import Segment


class End(NamedTuple):
    """The router, interface and address at one end of a link between routers, with those at the other end."""

    router: str
    dev: str
    address: str
    subnet: str
    peer: str
    peer_dev: str
    peer_address: str


class Wiring:
    """An index of a network's segments by router.

    Attributes:
        lans: The subnets with hosts, by name.
        ends: Each router's ends of its links to other routers.
        lans_of: Each router's subnets with hosts.
        owners: The router that has each address on a link.
    """

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.lans = {segment.name: segment for segment in segments if segment.switched}
        self.ends: dict[str, list[End]] = {}
        for link in (segment for segment in segments if not segment.switched):
            for near, far in (link.ports, link.ports[::-1]):
                end = End(near.node, near.dev, near.address, link.subnet, far.node, far.dev, far.address)
                self.ends.setdefault(near.node, []).append(end)
        self.lans_of = {
            router: [lan for lan in self.lans.values() if lan.gateway.node == router] for router in self.ends
        }
        self.owners = {end.address: end.router for end in self.all_ends()}

    def all_ends(self) -> list[End]:
        """Return both ends of every link."""
        return [end for ends in self.ends.values() for end in ends]
