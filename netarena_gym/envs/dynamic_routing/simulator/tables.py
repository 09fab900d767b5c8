"""Routing tables, whether predicted or read from the kernel, and where they take a packet."""

from collections.abc import Mapping
from typing import NamedTuple

from netarena_gym.netmodel.addresses import covers, span

CONNECTED = ""


class Route(NamedTuple):
    protocol: str
    """`ospf`, `bgp` or `CONNECTED`."""
    via: frozenset[str] = frozenset()
    """The routers that are its next hops."""
    cost: int = 0


Table = dict[str, Route]
Tables = Mapping[str, Table]


class Paths:
    """Where the routers send packets for one address, which is on a subnet of the router `home`."""

    def __init__(self, tables: Tables, address: str, home: str) -> None:
        self._home = home
        self.routes: dict[str, Route] = {}
        matches = sorted((p for p in set().union(*tables.values()) if covers(p, address)), key=lambda p: span(p)[1])
        for router, table in tables.items():
            self.routes.update((router, table[prefix]) for prefix in matches if prefix in table)
        self.always, self.sometimes = self._arriving(every_way=True), self._arriving(every_way=False)
        """The routers whose packets arrive over each, and over any, of their equal-cost paths."""

    def _arriving(self, every_way: bool) -> set[str]:
        at_home = self.routes.get(self._home)
        arriving = {self._home} if at_home and at_home.protocol == CONNECTED else set()
        while more := {
            router
            for router, route in self.routes.items()
            if router not in arriving and route.via & arriving and (route.via <= arriving or not every_way)
        }:
            arriving |= more
        return arriving
