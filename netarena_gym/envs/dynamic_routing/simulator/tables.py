"""Routing tables, whether simulated or read from the kernel, and where they take a packet."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

CONNECTED = ""


class RouteEntry(NamedTuple):
    """A router's route to one prefix."""

    protocol: str
    """`ospf`, `bgp` or `CONNECTED`."""
    via: frozenset[str] = frozenset()
    """The routers that are its next hops."""
    cost: int = 0


Table = dict[str, RouteEntry]
"""One router's routes, by prefix."""
Tables = Mapping[str, Table]
"""Each router's table, by the router's name."""
Routes = Mapping[str, RouteEntry]
"""The routes to one prefix, by the name of each router that has one."""


def by_prefix(tables: Tables) -> dict[str, dict[str, RouteEntry]]:
    """Return the routes in some tables, as the `Routes` to each prefix."""
    routes: dict[str, dict[str, RouteEntry]] = {}
    for router, table in tables.items():
        for prefix, route in table.items():
            routes.setdefault(prefix, {})[router] = route
    return routes


class Paths:
    """Where the routers send packets for one address, which is on a subnet of the router `home`.

    `matches` has the routes to each prefix that covers the address, with the longest prefix last.

    Attributes:
        routes: Each router's longest match for the address.
        always: The routers whose packets arrive over every one of their equal-cost paths.
        sometimes: The routers whose packets arrive over at least one.
    """

    def __init__(self, matches: Iterable[Routes], home: str) -> None:
        self._home = home
        self.routes = {router: route for routes in matches for router, route in routes.items()}
        self._upstream: dict[str, list[str]] = {}
        for router, route in self.routes.items():
            for hop in route.via:
                self._upstream.setdefault(hop, []).append(router)
        self.always, self.sometimes = self._arriving(every_way=True), self._arriving(every_way=False)

    def _arriving(self, every_way: bool) -> set[str]:
        """Return the routers whose packets arrive over every path, or over at least one."""
        at_home = self.routes.get(self._home)
        arriving = {self._home} if at_home and at_home.protocol == CONNECTED else set()
        pending = list(arriving)
        while pending:
            for router in self._upstream.get(pending.pop(), ()):
                if router not in arriving and (not every_way or self.routes[router].via <= arriving):
                    arriving.add(router)
                    pending.append(router)
        return arriving
