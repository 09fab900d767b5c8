"""The types of a whole network's configuration."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from netarena_gym.netmodel.firewall import ChainPolicy, FirewallRule
from netarena_gym.netmodel.settings import Address, LinkDown, Mtu, PolicyRule, Qdisc, Route, StaticArp, Sysctl

Setting = Annotated[
    Address | LinkDown | Mtu | Qdisc | StaticArp | Route | PolicyRule | Sysctl | ChainPolicy | FirewallRule,
    Field(discriminator="type"),
]
Configuration = Mapping[str, tuple[Setting, ...]]
"""Each node's settings."""
