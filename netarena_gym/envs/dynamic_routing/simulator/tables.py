"""Routing tables, whether simulated or read from the kernel, and where they take a packet."""

from collections.abc import Mapping
from typing import NamedTuple

from netarena_gym.netmodel.addresses import covers, span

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


class Paths:
    """Where the routers send packets for one address, which is on a subnet of the router `home`.

    Attributes:
        routes: Each router's longest match for the address.
        always: The routers whose packets arrive over every one of their equal-cost paths.
        sometimes: The routers whose packets arrive over at least one.
    """

    def __init__(self, tables: Tables, address: str, home: str) -> None:
        self._home = home
        self.routes: dict[str, RouteEntry] = {}
        matches = sorted((p for p in set().union(*tables.values()) if covers(p, address)), key=lambda p: span(p)[1])
        for router, table in tables.items():
            self.routes.update((router, table[prefix]) for prefix in matches if prefix in table)
        self.always, self.sometimes = self._arriving(every_way=True), self._arriving(every_way=False)

    def _arriving(self, every_way: bool) -> set[str]:
        """Return the routers whose packets arrive over every path, or over at least one."""
        at_home = self.routes.get(self._home)
        arriving = {self._home} if at_home and at_home.protocol == CONNECTED else set()
        while more := {
            router
            for router, route in self.routes.items()
            if router not in arriving and route.via & arriving and (route.via <= arriving or not every_way)
        }:
            arriving |= more
        return arriving
