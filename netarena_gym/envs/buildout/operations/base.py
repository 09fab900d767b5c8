"""The base class of the kinds of request, and their catalogue."""

from abc import ABC, abstractmethod
from enum import IntEnum, auto
from typing import Any, ClassVar

from netarena_gym.core.catalog import Catalog, Kind
from netarena_gym.envs.buildout.planner import Planner
from netarena_gym.netmodel.topology import Port, Segment

CATALOG: Catalog["RequestKind"] = Catalog()

FILTERS = ("iptables -S", "nft -a list ruleset inet", "ip rule")
"""The commands that show a node's packet filters."""
NAT = ("iptables -t nat -S", "iptables -S")
"""The commands that show a router's NAT rules, and the filter that translated traffic must pass."""


class Phase(IntEnum):
    """The order in which several requests are carried out safely: block traffic first, and renumber last."""

    CLOSE = auto()
    CONNECT = auto()
    OPEN = auto()
    REROUTE = auto()
    RENUMBER = auto()


class RequestKind(Kind, ABC):
    """A kind of request. A subclass gives its `name=` and writes `generate()`, and its docstring sums it up.

    The `reads_on_*` commands count towards a task's size (see `survey.py`). Changing those of a released kind would
    change which task a seed gives.

    Args:
        planner: The network, with the requests that have been planned on it so far.
    """

    catalog = CATALOG
    phase: ClassVar[Phase]
    reads_on_gateways: ClassVar[tuple[str, ...]] = ()
    """The commands that an engineer runs first on the routers of the subnets that the request names."""
    reads_on_routers: ClassVar[tuple[str, ...]] = ()
    """The commands that an engineer runs first on every router."""
    reads_on_hosts: ClassVar[tuple[str, ...]] = ()
    """The commands that an engineer runs first on every inside host."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner

    @abstractmethod
    def generate(self) -> None:
        """Plan one request of this kind: state its intents, plan steps that meet them, and call `request()`."""

    def request(self, text: str, *concerns: Segment | Port, **fields: Any) -> None:
        """Finish the request, with its text, the subnets, links and hosts that it names, and any other fields."""
        self.planner.request(self.kind_name, text, *concerns, **fields)
