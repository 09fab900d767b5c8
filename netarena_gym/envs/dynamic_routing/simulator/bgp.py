"""A simulator of BGP as FRR runs it, one prefix at a time."""

import functools
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.policy import permitting_entry
from netarena_gym.envs.dynamic_routing.simulator.tables import RouteEntry, Table, Tables
from netarena_gym.envs.dynamic_routing.statements import (
    Announcement,
    Bgp,
    Client,
    FromLoopback,
    MaximumPrefix,
    Neighbour,
    NeighbourRouteMap,
    NextHopSelf,
    Shutdown,
)
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.netmodel.addresses import span

_USUAL_PREFERENCE = 100
_MAX_UPDATES_FOR_EACH_ROUTER = 50


class _BgpSession(NamedTuple):
    """One direction of a BGP session. Each address is the one by which the other end knows that router."""

    sender: str
    sender_address: str
    receiver: str
    receiver_address: str
    external: bool


class _Path(NamedTuple):
    """A BGP path to one prefix, with the attributes that decide whether it is passed on and chosen."""

    as_path: tuple[int, ...] = ()
    preference: int = _USUAL_PREFERENCE
    community: str | None = None
    next_hop: str = ""
    inside: tuple[str, ...] = ()
    """The routers of the present AS that it has come through."""
    session: _BgpSession | None = None
    """The session that it was learnt over, or None if the router originates it."""


_Choices = dict[str, list[_Path]]
"""Each router's best path, and after it those that share the traffic."""


class BgpNetwork:
    """The converged state of BGP on all routers. `interior` has the OSPF routes that iBGP depends on."""

    def __init__(self, wiring: Wiring, routers: Mapping[str, RouterConfig], interior: Tables) -> None:
        self._wiring, self._routers, self._interior = wiring, routers, interior
        self._asn = {name: router.asn for name, router in routers.items()}
        self._origins: dict[str, list[str]] = {}
        for name, router in routers.items():
            for announcement in router.all(Announcement):
                self._origins.setdefault(announcement.prefix, []).append(name)
        sessions = set(self._configured_sessions())
        sessions = {session for session in sessions if _reverse(session) in sessions}
        self._limited = {s: limit for s in sessions if (limit := self._limit(s)) < len(self._origins)}
        self._from: dict[str, list[_BgpSession]] = {name: [] for name in routers}
        for session in sorted(sessions - self._limited.keys() - set(map(_reverse, self._limited))):
            self._from[session.sender].append(session)
        self._permit = functools.cache(lambda name, *route: permitting_entry(routers[name], *route))
        self._chosen = {prefix: self._converge(prefix, newest_first=False) for prefix in self._origins}

    @property
    def is_nondeterministic(self) -> bool:
        """Whether the outcome may depend on the order of messages."""
        if any(self._converge(prefix, newest_first=True) != chosen for prefix, chosen in self._chosen.items()):
            return True
        # FRR 8.4 compares before it counts a new prefix, and so lets one more through than its limit.
        unsure = (self._min_prefixes_received(session) <= limit + 1 for session, limit in self._limited.items())
        return None in self._chosen.values() or any(unsure)

    def tables(self) -> dict[str, Table]:
        """Return the routes that each router has learnt by BGP."""
        tables: dict[str, Table] = {name: {} for name in self._routers}
        for prefix, chosen in self._chosen.items():
            for name, paths in (chosen or {}).items():
                if paths[0].session:
                    via = frozenset().union(*(self._hop(name, path).via for path in paths))
                    tables[name][prefix] = RouteEntry("bgp", via)
        return tables

    def _configured_sessions(self) -> Iterator[_BgpSession]:
        """Yield each direction of a session that the sender is rightly configured for, and has a route for."""
        loopbacks = {router.loopback: name for name, router in self._routers.items()}
        for name, router in self._routers.items():
            links = {end.peer_address: (end.address, end.peer) for end in self._wiring.ends[name]}
            for neighbour in router.all(Neighbour):
                address = neighbour.address
                if router.get(FromLoopback, address) and address in loopbacks:
                    own, peer = router.loopback, loopbacks[address] if f"{address}/32" in self._interior[name] else ""
                else:
                    own, peer = links.get(address, ("", ""))
                if peer and self._routers[peer].asn == neighbour.remote_as and not router.get(Shutdown, address):
                    yield _BgpSession(name, own, peer, address, neighbour.remote_as != router.asn)

    def _limit(self, session: _BgpSession) -> float:
        """Return the most prefixes that the receiver accepts over a session."""
        maximum = self._routers[session.receiver].get(MaximumPrefix, session.sender_address)
        return maximum.limit if maximum else float("inf")

    def _min_prefixes_received(self, session: _BgpSession) -> int:
        """Return a lower bound on the prefixes that a session, now down for its prefix limit, would bring if up."""
        return sum(
            bool(self._offer(session, prefix, chosen[session.sender][0]))
            for prefix, chosen in self._chosen.items()
            if chosen and session.sender in chosen
            if session.receiver not in chosen or not chosen[session.sender][0].session
        )

    def _converge(self, prefix: str, newest_first: bool) -> _Choices | None:
        """Pass updates for a prefix until none is left, and return each router's paths, or None if they never end."""
        chosen: _Choices = {name: [_Path()] for name in self._origins[prefix]}
        received: dict[str, dict[_BgpSession, _Path | None]] = {name: {} for name in self._routers}
        pending = deque(chosen)
        for _ in range(_MAX_UPDATES_FOR_EACH_ROUTER * len(self._routers)):
            if not pending:
                return chosen
            sender = pending.pop() if newest_first else pending.popleft()
            for session in self._from[sender]:
                name = session.receiver
                if name in self._origins[prefix]:
                    continue
                offer = self._offer(session, prefix, chosen[sender][0]) if sender in chosen else None
                if offer == received[name].get(session):
                    continue
                received[name][session] = offer
                before, after = chosen.pop(name, []), self._choose(name, list(filter(None, received[name].values())))
                if after:
                    chosen[name] = after
                if after[:1] != before[:1] and name not in pending:
                    pending.append(name)
        return None

    def _offer(self, session: _BgpSession, prefix: str, path: _Path) -> _Path | None:
        """Return the sender's path as the receiver stores it, or None if it is not sent, is filtered or is unusable."""
        sender = self._routers[session.sender]
        came_by = path.session
        if session.external:
            if self._asn[session.receiver] in path.as_path:
                return None
            as_path = (self._asn[session.sender], *path.as_path)
            path = _Path(as_path, community=path.community, next_hop=session.sender_address)
        elif came_by and not came_by.external:
            reflects = sender.get(Client, came_by.sender_address) or sender.get(Client, session.receiver_address)
            if not reflects or session.receiver in path.inside:
                return None
        elif not came_by or sender.get(NextHopSelf, session.receiver_address):
            path = path._replace(next_hop=session.sender_address)
        ends = [(session.sender, session.receiver_address, "out"), (session.receiver, session.sender_address, "in")]
        for name, address, direction in ends:
            if policy := self._routers[name].get(NeighbourRouteMap, address, direction):
                if not (entry := self._permit(name, policy.route_map, prefix, path.community)):
                    return None
                path = path._replace(
                    preference=entry.local_preference or path.preference, community=entry.community or path.community
                )
            elif session.external:
                return None
        path = path._replace(inside=() if session.external else (*path.inside, session.sender), session=session)
        return path if self._hop(session.receiver, path).via else None

    def _choose(self, name: str, paths: list[_Path]) -> list[_Path]:
        """Run a router's best-path selection. Return the best path and, with multipath, those equal to it."""

        def rank(path: _Path) -> tuple[int, ...]:
            """Return a sort key: local preference, AS path length, external before internal, next hop's cost."""
            return -path.preference, len(path.as_path), bool(path.inside), self._hop(name, path).cost

        def tie_break(path: _Path) -> tuple[int, ...]:
            """Return a sort key for paths of equal rank: router ID, internal hops, sender's address."""
            assert path.session
            bgp = self._routers[path.inside[0] if path.inside else path.session.sender].all(Bgp)[0]
            return span(bgp.router_id)[0], len(path.inside), span(path.session.sender_address)[0]

        if len(paths) < 2:
            return paths
        best = min(map(rank, paths))
        equal = sorted((path for path in paths if rank(path) == best), key=tie_break)
        return equal if self._routers[name].all(Bgp)[0].multipath else equal[:1]

    def _hop(self, name: str, path: _Path) -> RouteEntry:
        """Return the route to a path's next hop. Its `via` is empty if the next hop cannot be reached."""
        if path.session and path.session.external:
            return RouteEntry("bgp", frozenset([path.session.sender]))
        return self._interior[name].get(f"{path.next_hop}/32") or RouteEntry("bgp")


def _reverse(session: _BgpSession) -> _BgpSession:
    """Return the other direction of a session."""
    sender, sender_address, receiver, receiver_address, external = session
    return _BgpSession(receiver, receiver_address, sender, sender_address, external)
