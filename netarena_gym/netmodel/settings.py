"""The types of setting that a node's configuration is made of. To add one, write its class and list it in `Setting`.

The methods are those of `BaseSetting`. `show()`, `add()` and `remove()` return shell commands, and `kernel_calls()` the
calls that apply a setting when the network is built. `overwrites()` says whether adding it takes another away.
`touches()` returns labels of what it affects, and changes that share no label can be made in any order.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from netarena_gym.netmodel.addresses import ANYWHERE, subnet_of
from netarena_gym.netmodel.base import ApplyOrder, BaseSetting, KernelCall
from netarena_gym.netmodel.firewall import ChainPolicy, FirewallRule
from netarena_gym.netmodel.topology import Cidr, Ip, Mac, Name

MAIN_TABLE = 254
STANDARD_MTU = 1500
SHOW_LINKS = "ip link | grep -v link/"
_SMALLEST_FRAME = 42

Number = Annotated[int, Field(ge=0, lt=2**32)]


class InterfaceSetting(BaseSetting):
    """A setting of one interface."""

    dev: Name

    def touches(self) -> set[str]:
        return {self.dev}


class Address(InterfaceSetting):
    """An IPv4 address on an interface.

    Args:
        dev: the interface.
        cidr: the address with its prefix length, as in `10.0.0.1/24`.
        metric: the metric of the route to its subnet.
    """

    shown_by = "ip -br addr"
    type: Literal["address"] = "address"
    cidr: Cidr
    metric: Number = 0

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.ADDRESS, "netlink.add_address")

    def add(self) -> str:
        return f"ip addr add {self.cidr} dev {self.dev}"

    def remove(self) -> str:
        return f"ip addr del {self.cidr} dev {self.dev}"

    def touches(self) -> set[str]:
        return {self.dev, subnet_of(self.cidr)}


class LinkDown(InterfaceSetting):
    """An interface that is administratively down."""

    shown_by = "ip -br addr"
    type: Literal["down"] = "down"

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.LINK, "netlink.set_link", dev=self.dev, up=False)

    def add(self) -> str:
        return f"ip link set {self.dev} down"

    def remove(self) -> str:
        return f"ip link set {self.dev} up"


class Mtu(InterfaceSetting):
    """An interface's MTU."""

    shown_by = SHOW_LINKS
    type: Literal["mtu"] = "mtu"
    size: int = Field(ge=68, le=65535)

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.LINK, "netlink.set_mtu")

    def add(self) -> str:
        return f"ip link set {self.dev} mtu {self.size}"

    def remove(self) -> str:
        return f"ip link set {self.dev} mtu {STANDARD_MTU}"


class Qdisc(InterfaceSetting):
    """An interface's queueing discipline: a packet FIFO, or a token bucket if it has a rate."""

    shown_by = "tc qdisc"
    type: Literal["qdisc"] = "qdisc"
    limit: Number
    bits_per_second: int = Field(default=0, ge=0, lt=8 * 2**32)
    burst: Number = 0

    @property
    def starves(self) -> bool:
        """Whether the queue is too small for any packet."""
        return self.burst < _SMALLEST_FRAME if self.bits_per_second else self.limit == 0

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.DETAIL, "netlink.add_qdisc")

    def add(self) -> str:
        kind = f"tbf rate {self.bits_per_second}bit burst {self.burst}" if self.bits_per_second else "pfifo"
        return f"tc qdisc replace dev {self.dev} root {kind} limit {self.limit}"

    def remove(self) -> str:
        return f"tc qdisc del dev {self.dev} root"


class StaticArp(InterfaceSetting):
    """A permanent ARP entry."""

    shown_by = "ip neigh"
    type: Literal["arp"] = "arp"
    address: Ip
    mac: Mac

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.DETAIL, "netlink.add_neighbour")

    def add(self) -> str:
        return f"ip neigh replace {self.address} lladdr {self.mac} dev {self.dev} nud permanent"

    def remove(self) -> str:
        return f"ip neigh del {self.address} dev {self.dev}"


class Route(BaseSetting):
    """A static route.

    Args:
        prefix: the destination, as in `10.0.0.0/24`.
        via: the gateway, unless the destination is on the link.
        dev: the outgoing interface.
        metric: of two routes to one prefix, the lower wins.
        table: the routing table.
        kind: `unicast`, or one of `blackhole`, `unreachable` and `prohibit`, which discard packets.
    """

    shown_by = "ip route"
    type: Literal["route"] = "route"
    prefix: Cidr
    via: Ip | None = None
    dev: Name | None = None
    metric: Number = 0
    table: Number = MAIN_TABLE
    kind: Literal["unicast", "blackhole", "unreachable", "prohibit"] = "unicast"

    def show(self) -> str:
        return self.shown_by if self.table == MAIN_TABLE else f"ip route show table {self.table}"

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.ROUTE, "netlink.add_route")

    def add(self) -> str:
        return f"ip route replace {self._words()}"

    def remove(self) -> str:
        return f"ip route del {self._words()}"

    def overwrites(self, other: BaseSetting) -> bool:
        place = self.prefix, self.metric, self.table
        return isinstance(other, Route) and (other.prefix, other.metric, other.table) == place

    def touches(self) -> set[str]:
        return {self.prefix, self.dev or self.prefix}

    def _words(self) -> str:
        """Return the route as the arguments of `ip route`."""
        words = [
            self.kind != "unicast" and self.kind,
            "default" if self.prefix == ANYWHERE else self.prefix.removesuffix("/32"),
            f"via {self.via}" if self.via else self.dev and f"dev {self.dev}",
            self.metric and f"metric {self.metric}",
            self.table != MAIN_TABLE and f"table {self.table}",
        ]
        return " ".join(word for word in words if word)


class PolicyRule(BaseSetting):
    """A policy routing rule, as `ip rule` lists it."""

    shown_by = "ip rule"
    type: Literal["rule"] = "rule"
    priority: int = Field(gt=0, lt=32766)
    source: Cidr = ANYWHERE
    destination: Cidr = ANYWHERE
    incoming: Name | None = None
    action: Literal["lookup", "blackhole", "unreachable", "prohibit"] = "lookup"
    table: Number = MAIN_TABLE

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.DETAIL, "netlink.add_rule")

    def add(self) -> str:
        incoming = f" iif {self.incoming}" if self.incoming else ""
        action = f"lookup {self.table}" if self.action == "lookup" else self.action
        return f"ip rule add priority {self.priority} from {self.source} to {self.destination}{incoming} {action}"

    def remove(self) -> str:
        return f"ip rule del priority {self.priority}"

    def touches(self) -> set[str]:
        return {f"priority {self.priority}", f"table {self.table}"} - {f"table {MAIN_TABLE}"}


class Sysctl(BaseSetting):
    """A sysctl that is on or off, by its name under `net.ipv4`."""

    type: Literal["sysctl"] = "sysctl"
    name: Annotated[str, Field(pattern=r"^[a-z_]+(\.[a-z0-9_-]+){0,2}$")]
    on: bool

    def show(self) -> str:
        in_netconf = self.name.endswith(("ip_forward", ".forwarding", ".rp_filter"))
        return "ip -4 netconf" if in_netconf else f"sysctl net.ipv4.{self.name}"

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.INTERFACE_SYSCTL if "." in self.name else ApplyOrder.SYSCTL, "set_switch")

    def add(self) -> str:
        return f"sysctl -w net.ipv4.{self.name}={int(self.on)}"

    def remove(self) -> str:
        return f"sysctl -w net.ipv4.{self.name}={int(not self.on)}"

    def overwrites(self, other: BaseSetting) -> bool:
        return isinstance(other, Sysctl) and other.name == self.name

    def touches(self) -> set[str]:
        return {"forwarding" if "forward" in self.name else self.name}  # ip_forward resets each interface's own.


Setting = Annotated[
    Address | LinkDown | Mtu | Qdisc | StaticArp | Route | PolicyRule | Sysctl | ChainPolicy | FirewallRule,
    Field(discriminator="type"),
]
Configuration = Mapping[str, tuple[Setting, ...]]
"""A whole network's configuration: each node's settings."""
