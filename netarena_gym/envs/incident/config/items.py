"""Every item that a node's configuration can hold, and the layer of the node that each belongs to."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.statements import Item, Statement
from netarena_gym.envs.incident.config.files import FileLine
from netarena_gym.envs.incident.config.firewall import AddressSet, FilterChain, FilterRule, FirewallItem, SetMember
from netarena_gym.envs.incident.config.frr import BgpLine, InterfaceLine, Ipv4Line, MapClause, OspfLine
from netarena_gym.envs.incident.config.kernel import (
    Ipv6Address,
    Ipv6Route,
    MarkRule,
    SourcedRoute,
    TrackedFlow,
    Tunnel,
)
from netarena_gym.netmodel.settings import Address, LinkDown, PolicyRule, Qdisc, Route, StaticArp, Sysctl
from netarena_gym.netmodel.tunables import Tunable

ConfigItem = Annotated[
    (Address | LinkDown | Qdisc | StaticArp | Route | PolicyRule | Sysctl)
    | (Ipv6Address | Ipv6Route | SourcedRoute | Tunnel | MarkRule | Tunable | TrackedFlow)
    | (FilterChain | AddressSet | SetMember | FilterRule)
    | (Item | InterfaceLine | OspfLine | BgpLine | Ipv4Line | MapClause)
    | FileLine,
    Field(discriminator="type"),
]
Layer = Literal["kernel", "firewall", "frr", "files"]


def layer_of(item: object) -> Layer:
    """Return the layer that an item is in. The grader reads each layer in its own way."""
    if isinstance(item, FirewallItem):
        return "firewall"
    if isinstance(item, Statement):
        return "frr"
    return "files" if isinstance(item, FileLine) else "kernel"


def router_config(items: Iterable[object]) -> RouterConfig:
    """Return the FRR configuration among a node's items."""
    statements: list[Any] = [item for item in items if isinstance(item, Statement)]
    return RouterConfig(statements)
