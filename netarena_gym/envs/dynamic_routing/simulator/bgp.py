"""A simulator of BGP as FRR runs it, one prefix at a time."""

from collections import deque
from collections.abc import Mapping, Set
from typing import NamedTuple

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.bgp_sessions import (
    BgpPath,
    BgpSession,
    Interior,
    SessionEnds,
    configured_sessions,
)
from netarena_gym.envs.dynamic_routing.simulator.tables import RouteEntry, Routes
from netarena_gym.envs.dynamic_routing.statements import Announcement, Bgp
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.netmodel.addresses import span

_MAX_UPDATES_FOR_EACH_ROUTER = 50

_Choices = dict[str, list[BgpPath]]
"""Each router's best path, and after it those that share the traffic."""


class _Convergence(NamedTuple):
    """How the updates for one prefix ran, and where they ended."""

    chosen: _Choices | None
    """None if the updates never end."""
    routes: Routes
    sent: dict[str, list[BgpPath]]
    """Every path that each router has offered its neighbours on the way."""
    used: set[SessionEnds | None]
    """The sessions whose paths were chosen at some moment."""


class BgpNetwork:
    """The converged state of BGP on all routers. A prefix is simulated when it is first asked for.

    Args:
        wiring: The network's cabling.
        routers: Each router's configuration.
        interior: The OSPF routes that iBGP depends on.
        base: A simulation of the same cabling, whose results are reused where they must be the same.
        changed: The routers whose configurations or OSPF routes are not those of `base`.
    """

    def __init__(
        self,
        wiring: Wiring,
        routers: Mapping[str, RouterConfig],
        interior: Interior,
        base: "BgpNetwork | None" = None,
        changed: Set[str] = frozenset(),
    ) -> None:
        self._routers, self._base = routers, base
        self.origins: dict[str, list[str]] = {}
        """The routers that announce each prefix."""
        for name, router in routers.items():
            for announcement in router.all(Announcement):
                self.origins.setdefault(announcement.prefix, []).append(name)
        loopbacks = {router.loopback: name for name, router in routers.items()}
        self._configured: dict[SessionEnds, BgpSession] = {
            ends: BgpSession(ends, routers, interior) if ends.receiver in changed else session
            for ends, session in (base._configured.items() if base else ())
            if ends.sender not in changed
        }
        for name in changed if base else routers:
            for ends in configured_sessions(name, wiring, routers, loopbacks, interior):
                self._configured[ends] = BgpSession(ends, routers, interior)
        up = {ends: session for ends, session in self._configured.items() if ends.reverse() in self._configured}
        self._limited = [session for session in up.values() if session.limit < len(self.origins)]
        down = {ends for session in self._limited for ends in (session.ends, session.ends.reverse())}
        self._up: dict[SessionEnds, BgpSession] = {ends: up[ends] for ends in sorted(up) if ends not in down}
        self._from: dict[str, list[BgpSession]] = {name: [] for name in routers}
        for ends, session in self._up.items():
            self._from[ends.sender].append(session)
        before = base._up if base else {}
        self._altered = [(old, new) for ends, old in before.items() if (new := self._up.get(ends)) is not old]
        self._has_new_session = not self._up.keys() <= before.keys()
        self._convergences: dict[str, _Convergence] = {}

    @property
    def is_nondeterministic(self) -> bool:
        """Whether the outcome may depend on the order of messages."""
        for prefix in self.origins:
            chosen = self._converged(prefix).chosen
            if chosen is None or chosen != self._converge(prefix, newest_first=True).chosen:
                return True
        # FRR 8.4 compares before it counts a new prefix, and so lets one more through than its limit.
        return any(self._min_prefixes_received(session) <= session.limit + 1 for session in self._limited)

    def routes_to(self, prefix: str) -> Routes:
        """Return the route to a prefix of each router that has learnt one by BGP."""
        return self._converged(prefix).routes if prefix in self.origins else {}

    def _converged(self, prefix: str) -> _Convergence:
        """Return the outcome for a prefix, which is simulated at most once."""
        if prefix not in self._convergences:
            self._convergences[prefix] = self._as_in_base(prefix) or self._converge(prefix, newest_first=False)
        return self._convergences[prefix]

    def _as_in_base(self, prefix: str) -> _Convergence | None:
        """Return the base's outcome for a prefix, if every router would make the same choices here in the same order.

        That is so if each altered session carries what it carried there, or loses only paths that were never chosen.
        """
        if not self._base or self._has_new_session or self._base.origins.get(prefix) != self.origins[prefix]:
            return None
        known = self._base._converged(prefix)
        for old, new in self._altered:
            for path in known.sent.get(old.ends.sender, ()):
                offer = new.offer(prefix, path) if new else None
                if (offer or old.ends in known.used) and offer != old.offer(prefix, path):
                    return None
        return known

    def _min_prefixes_received(self, session: BgpSession) -> int:
        """Return a lower bound on the prefixes that a session, now down for its prefix limit, would bring if up."""
        sender, receiver = session.ends.sender, session.receiver
        return sum(
            bool(session.offer(prefix, chosen[sender][0]))
            for prefix in self.origins
            if (chosen := self._converged(prefix).chosen) and sender in chosen
            if receiver not in chosen or not chosen[sender][0].session
        )

    def _converge(self, prefix: str, newest_first: bool) -> _Convergence:
        """Pass updates for a prefix until none is left, or until it is clear that they never end."""
        origins = self.origins[prefix]
        chosen: _Choices = {name: [BgpPath()] for name in origins}
        received: dict[str, dict[BgpSession, BgpPath]] = {name: {} for name in self._routers}
        sent: dict[str, list[BgpPath]] = {}
        used: set[SessionEnds | None] = set()
        pending = deque(chosen)
        for _ in range(_MAX_UPDATES_FOR_EACH_ROUTER * len(self._routers)):
            if not pending:
                routes = {name: _route(paths) for name, paths in chosen.items() if paths[0].session}
                return _Convergence(chosen, routes, sent, used)
            sender = pending.pop() if newest_first else pending.popleft()
            if best := chosen[sender][0] if sender in chosen else None:
                sent.setdefault(sender, []).append(best)
            for session in self._from[sender]:
                if (name := session.receiver) in origins:
                    continue
                offer, paths = session.offer(prefix, best) if best else None, received[name]
                if offer == paths.get(session):
                    continue
                if offer:
                    paths[session] = offer
                else:
                    del paths[session]
                before, after = chosen.pop(name, []), self._choose(name, list(paths.values()))
                if after:
                    chosen[name] = after
                    used.update([path.session for path in after])
                if after[:1] != before[:1] and name not in pending:
                    pending.append(name)
        return _Convergence(None, {}, sent, used)

    def _choose(self, name: str, paths: list[BgpPath]) -> list[BgpPath]:
        """Run a router's best-path selection. Return the best path and, with multipath, those equal to it."""
        if len(paths) < 2:
            return paths
        best = min([path.rank for path in paths])
        equal = [path for path in paths if path.rank == best]
        if len(equal) < 2:
            return equal
        equal.sort(key=self._tie_break)
        return equal if self._routers[name].all(Bgp)[0].multipath else equal[:1]

    def _tie_break(self, path: BgpPath) -> tuple[int, ...]:
        """Return a sort key for paths of equal rank: router ID, internal hops, sender's address."""
        assert path.session
        bgp = self._routers[path.inside[0] if path.inside else path.session.sender].all(Bgp)[0]
        return span(bgp.router_id)[0], len(path.inside), span(path.session.sender_address)[0]


def _route(paths: list[BgpPath]) -> RouteEntry:
    """Return the route that a router's chosen paths give together."""
    if len(paths) == 1:
        return paths[0].route
    return RouteEntry("bgp", frozenset().union(*(path.route.via for path in paths)))
