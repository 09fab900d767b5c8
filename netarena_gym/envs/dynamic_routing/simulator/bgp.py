"""BGP as FRR runs it, one prefix at a time."""

import functools
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from netarena_gym.envs.dynamic_routing.configuration import Configuration
from netarena_gym.envs.dynamic_routing.simulator.policy import permitting_entry
from netarena_gym.envs.dynamic_routing.simulator.tables import Route, Table, Tables
from netarena_gym.envs.dynamic_routing.statements import (
    Announcement,
    Bgp,
    Client,
    FromLoopback,
    MaximumPrefix,
    Neighbour,
    NextHopSelf,
    Policy,
    Shutdown,
)
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.netmodel.addresses import span

_USUAL_PREFERENCE = 100
_MAX_UPDATES_FOR_EACH_ROUTER = 50


class _Session(NamedTuple):
    """One direction of it. Each address is the one by which the other end knows that router."""

    sender: str
    sender_address: str
    receiver: str
    receiver_address: str
    external: bool


class _Path(NamedTuple):
    systems: tuple[int, ...] = ()
    preference: int = _USUAL_PREFERENCE
    community: str | None = None
    next_hop: str = ""
    inside: tuple[str, ...] = ()
    """The routers of this system that it has come through."""
    session: _Session | None = None
    """None for the router's own."""


_Choices = dict[str, list[_Path]]
"""Each router's best path, and after it those that share the traffic."""


class BgpNetwork:
    def __init__(self, wiring: Wiring, routers: Mapping[str, Configuration], interior: Tables) -> None:
        self._wiring, self._routers, self._interior = wiring, routers, interior
        self._asn = {name: router.asn for name, router in routers.items()}
        self._origins: dict[str, list[str]] = {}
        for name, router in routers.items():
            for announcement in router.all(Announcement):
                self._origins.setdefault(announcement.prefix, []).append(name)
        sessions = set(self._attempts())
        sessions = {session for session in sessions if _reverse(session) in sessions}
        self._limited = {s: limit for s in sessions if (limit := self._limit(s)) < len(self._origins)}
        self._from: dict[str, list[_Session]] = {name: [] for name in routers}
        for session in sorted(sessions - self._limited.keys() - set(map(_reverse, self._limited))):
            self._from[session.sender].append(session)
        self._permit = functools.cache(lambda name, *route: permitting_entry(routers[name], *route))
        self._chosen = {prefix: self._converge(prefix, newest_first=False) for prefix in self._origins}

    @property
    def is_erratic(self) -> bool:
        """Whether the outcome may depend on the order of messages."""
        if any(self._converge(prefix, newest_first=True) != chosen for prefix, chosen in self._chosen.items()):
            return True
        # FRR 8.4 compares before it counts a new prefix, and so lets one more through than its limit.
        unsure = (self._surely_received(session) <= limit + 1 for session, limit in self._limited.items())
        return None in self._chosen.values() or any(unsure)

    def tables(self) -> dict[str, Table]:
        tables: dict[str, Table] = {name: {} for name in self._routers}
        for prefix, chosen in self._chosen.items():
            for name, paths in (chosen or {}).items():
                if paths[0].session:
                    tables[name][prefix] = Route("bgp", frozenset().union(*(self._hop(name, p).via for p in paths)))
        return tables

    def _attempts(self) -> Iterator[_Session]:
        """Those that the sender is configured for, and has a route for."""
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
                    yield _Session(name, own, peer, address, neighbour.remote_as != router.asn)

    def _limit(self, session: _Session) -> float:
        maximum = self._routers[session.receiver].get(MaximumPrefix, session.sender_address)
        return maximum.limit if maximum else float("inf")

    def _surely_received(self, session: _Session) -> int:
        """How many prefixes a session that is down would bring, whatever else its coming up set off."""
        return sum(
            bool(self._offer(session, prefix, chosen[session.sender][0]))
            for prefix, chosen in self._chosen.items()
            if chosen and session.sender in chosen
            if session.receiver not in chosen or not chosen[session.sender][0].session
        )

    def _converge(self, prefix: str, newest_first: bool) -> _Choices | None:
        chosen: _Choices = {name: [_Path()] for name in self._origins[prefix]}
        heard: dict[str, dict[_Session, _Path | None]] = {name: {} for name in self._routers}
        news = deque(chosen)
        for _ in range(_MAX_UPDATES_FOR_EACH_ROUTER * len(self._routers)):
            if not news:
                return chosen
            sender = news.pop() if newest_first else news.popleft()
            for session in self._from[sender]:
                name = session.receiver
                if name in self._origins[prefix]:
                    continue
                offer = self._offer(session, prefix, chosen[sender][0]) if sender in chosen else None
                if offer == heard[name].get(session):
                    continue
                heard[name][session] = offer
                before, after = chosen.pop(name, []), self._choose(name, list(filter(None, heard[name].values())))
                if after:
                    chosen[name] = after
                if after[:1] != before[:1] and name not in news:
                    news.append(name)
        return None

    def _offer(self, session: _Session, prefix: str, path: _Path) -> _Path | None:
        """The sender's path, as the receiver keeps it."""
        sender = self._routers[session.sender]
        came_by = path.session
        if session.external:
            if self._asn[session.receiver] in path.systems:
                return None
            path = _Path(
                (self._asn[session.sender], *path.systems), community=path.community, next_hop=session.sender_address
            )
        elif came_by and not came_by.external:
            reflects = sender.get(Client, came_by.sender_address) or sender.get(Client, session.receiver_address)
            if not reflects or session.receiver in path.inside:
                return None
        elif not came_by or sender.get(NextHopSelf, session.receiver_address):
            path = path._replace(next_hop=session.sender_address)
        ends = [(session.sender, session.receiver_address, "out"), (session.receiver, session.sender_address, "in")]
        for name, address, direction in ends:
            if policy := self._routers[name].get(Policy, address, direction):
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
        def merit(path: _Path) -> tuple[int, ...]:
            return -path.preference, len(path.systems), bool(path.inside), self._hop(name, path).cost

        def tie_break(path: _Path) -> tuple[int, ...]:
            assert path.session
            bgp = self._routers[path.inside[0] if path.inside else path.session.sender].all(Bgp)[0]
            return span(bgp.router_id)[0], len(path.inside), span(path.session.sender_address)[0]

        if len(paths) < 2:
            return paths
        best = min(map(merit, paths))
        equal = sorted((path for path in paths if merit(path) == best), key=tie_break)
        return equal if self._routers[name].all(Bgp)[0].multipath else equal[:1]

    def _hop(self, name: str, path: _Path) -> Route:
        """The route to the path's next hop, which leads nowhere if there is none."""
        if path.session and path.session.external:
            return Route("bgp", frozenset([path.session.sender]))
        return self._interior[name].get(f"{path.next_hop}/32") or Route("bgp")


def _reverse(session: _Session) -> _Session:
    sender, sender_address, receiver, receiver_address, external = session
    return _Session(receiver, receiver_address, sender, sender_address, external)
