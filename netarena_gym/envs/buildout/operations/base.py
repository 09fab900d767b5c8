"""What a kind of request is."""

from abc import ABC, abstractmethod
from enum import IntEnum, auto
from typing import Any, ClassVar

from netarena_gym.core.catalog import Catalog, Kind
from netarena_gym.envs.buildout.planner import Planner
from netarena_gym.netmodel.topology import Port, Segment

CATALOG: Catalog["Operation"] = Catalog()

FILTERS = ("iptables -S", "nft -a list ruleset inet", "ip rule")
NAT = ("iptables -t nat -S", "iptables -S")
ROUTES = ("ip route", "ip rule")


class Stage(IntEnum):
    """The order in which requests are safely carried out together."""

    CLOSE = auto()
    CONNECT = auto()
    OPEN = auto()
    REROUTE = auto()
    RENUMBER = auto()


class Operation(Kind, ABC):
    """A kind of request. A subclass gives its `name=`, and its docstring sums it up."""

    catalog = CATALOG
    stage: ClassVar[Stage]
    reads_on_gateways: ClassVar[tuple[str, ...]] = ()
    """What an engineer looks at first, on the routers of the subnets that the request names."""
    reads_on_routers: ClassVar[tuple[str, ...]] = ()
    """And on every router."""
    reads_on_hosts: ClassVar[tuple[str, ...]] = ()

    def __init__(self, planner: Planner) -> None:
        self.planner = planner

    @abstractmethod
    def draw(self) -> None:
        """Say what is asked and one way to do it, and end with `request()`. The generator rehearses that way."""

    def request(self, text: str, *concerns: Segment | Port, **fields: Any) -> None:
        self.planner.request(self.kind_name, text, *concerns, **fields)
