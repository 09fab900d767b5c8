"""BGP sessions as the simulator sees them: which are configured, and what each does to a path that it carries."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.policy import RouteMap
from netarena_gym.envs.dynamic_routing.simulator.tables import RouteEntry, Routes
from netarena_gym.envs.dynamic_routing.statements import (
    Client,
    FromLoopback,
    MaximumPrefix,
    Neighbour,
    NeighbourRouteMap,
    NextHopSelf,
    Shutdown,
)
from netarena_gym.envs.dynamic_routing.wiring import Wiring

Interior = Callable[[str], Routes]
"""Gives each router's OSPF route to a prefix."""

_USUAL_PREFERENCE = 100


class SessionEnds(NamedTuple):
    """One direction of a BGP session. Each address is the one by which the other end knows that router."""

    sender: str
    sender_address: str
    receiver: str
    receiver_address: str
    external: bool

    def reverse(self) -> "SessionEnds":
        """Return the other direction."""
        return SessionEnds(self.receiver, self.receiver_address, self.sender, self.sender_address, self.external)


class BgpPath(NamedTuple):
    """A BGP path to one prefix, with the attributes that decide whether it is passed on and chosen."""

    rank: tuple[int, ...] = ()
    """A sort key: local preference, AS path length, external before internal, and the next hop's cost."""
    as_path: tuple[int, ...] = ()
    preference: int = _USUAL_PREFERENCE
    community: str | None = None
    next_hop: str = ""
    inside: tuple[str, ...] = ()
    """The routers of the present AS that it has come through."""
    session: SessionEnds | None = None
    """The session that it was learnt over, or None if the router originates it."""
    route: RouteEntry = RouteEntry("bgp")
    """The route that it gives."""


def configured_sessions(
    name: str, wiring: Wiring, routers: Mapping[str, RouterConfig], loopbacks: Mapping[str, str], interior: Interior
) -> Iterator[SessionEnds]:
    """Yield each session that a router is rightly configured for, and has a route for, with it as the sender.

    `loopbacks` has the router of each loopback address.
    """
    router = routers[name]
    links = {end.peer_address: (end.address, end.peer) for end in wiring.ends[name]}
    for neighbour in router.all(Neighbour):
        address = neighbour.address
        if router.get(FromLoopback, address) and address in loopbacks:
            own, peer = router.loopback, loopbacks[address] if name in interior(f"{address}/32") else ""
        else:
            own, peer = links.get(address, ("", ""))
        if peer and routers[peer].asn == neighbour.remote_as and not router.get(Shutdown, address):
            yield SessionEnds(name, own, peer, address, neighbour.remote_as != router.asn)


class BgpSession:
    """One direction of a session, with what both ends' configurations say of it.

    Attributes:
        limit: The most prefixes that the receiver accepts.
    """

    def __init__(self, ends: SessionEnds, routers: Mapping[str, RouterConfig], interior: Interior) -> None:
        self.ends, self.receiver, self._interior = ends, ends.receiver, interior
        sender, receiver = routers[ends.sender], routers[ends.receiver]
        maximum = receiver.get(MaximumPrefix, ends.sender_address)
        self.limit = maximum.limit if maximum else float("inf")
        self._sender_asn, self._receiver_asn = sender.asn, receiver.asn
        self._clients = {client.address for client in sender.all(Client)}
        self._next_hop_self = bool(sender.get(NextHopSelf, ends.receiver_address))
        self._direct = RouteEntry("bgp", frozenset([ends.sender]))
        sides = [(sender, ends.receiver_address, "out"), (receiver, ends.sender_address, "in")]
        policies = [(router, router.get(NeighbourRouteMap, address, way)) for router, address, way in sides]
        self._route_maps = [RouteMap(router, policy.route_map) for router, policy in policies if policy]
        self._lacks_a_policy = ends.external and len(self._route_maps) < len(sides)

    def offer(self, prefix: str, path: BgpPath) -> BgpPath | None:
        """Return the sender's path as the receiver stores it, or None if it is not sent, is filtered or is unusable."""
        ends = self.ends
        _, as_path, preference, community, next_hop, inside, came_by, _ = path
        if ends.external:
            if self._lacks_a_policy or self._receiver_asn in as_path:
                return None
            as_path, preference, next_hop = (self._sender_asn, *as_path), _USUAL_PREFERENCE, ends.sender_address
            inside, route, cost = (), self._direct, 0
        else:
            if came_by and not came_by.external:
                reflects = ends.receiver_address in self._clients or came_by.sender_address in self._clients
                if not reflects or ends.receiver in inside:
                    return None
            elif not came_by or self._next_hop_self:
                next_hop = ends.sender_address
            hop = self._interior(f"{next_hop}/32").get(ends.receiver)
            if not hop or not hop.via:
                return None
            inside, route, cost = (*inside, ends.sender), RouteEntry("bgp", hop.via), hop.cost
        for route_map in self._route_maps:
            if not (entry := route_map.permitting_entry(prefix, community)):
                return None
            preference, community = entry.local_preference or preference, entry.community or community
        rank = -preference, len(as_path), not ends.external, cost
        return BgpPath(rank, as_path, preference, community, next_hop, inside, ends, route)
