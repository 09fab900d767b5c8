"""Kernel settings that only incidents have: IPv6, tunnels, marks, sysctls with a value, and tracked connections.

The methods are those of `BaseSetting`.
"""

from typing import Literal

from pydantic import Field

from netarena_gym.envs.incident.config.fields import AnyAddress, AnyPrefix
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.base import ApplyOrder, BaseSetting, KernelCall
from netarena_gym.netmodel.firewall import PortNumber
from netarena_gym.netmodel.settings import InterfaceSetting, Number
from netarena_gym.netmodel.topology import Cidr, Ip, Mac

ANYWHERE_IN_IPV6 = "::/0"
# With no timer and no duplicate address detection, an interface is ready at once and silent afterwards.
_IPV6_INTERFACE = {"accept_dad": 0, "accept_ra": 0, "accept_redirects": 0, "keep_addr_on_down": 1, "disable_ipv6": 0}


class Ipv6Address(InterfaceSetting):
    """An IPv6 address on an interface, which also turns IPv6 on there."""

    shown_by = "ip -br addr"
    type: Literal["ipv6-address"] = "ipv6-address"
    cidr: AnyPrefix

    def kernel_calls(self) -> list[KernelCall]:
        sysctls = ({"path": f"ipv6/conf/{self.dev}/{name}", "value": value} for name, value in _IPV6_INTERFACE.items())
        enabling = [KernelCall(ApplyOrder.LINK, "set_sysctl", arguments) for arguments in sysctls]
        return [*enabling, *self._call(ApplyOrder.ADDRESS, "netlink.add_address")]

    def add(self) -> str:
        return f"ip -6 addr add {self.cidr} dev {self.dev}"

    def remove(self) -> str:
        return f"ip -6 addr del {self.cidr} dev {self.dev}"


class Ipv6Route(InterfaceSetting):
    """A static IPv6 route."""

    shown_by = "ip -6 route"
    type: Literal["ipv6-route"] = "ipv6-route"
    prefix: AnyPrefix
    via: AnyAddress

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.ROUTE, "netlink.add_route")

    def add(self) -> str:
        return f"ip -6 route replace {self.prefix} via {self.via}"

    def remove(self) -> str:
        return f"ip -6 route del {self.prefix} via {self.via}"

    def overwrites(self, other: BaseSetting) -> bool:
        return isinstance(other, Ipv6Route) and other.prefix == self.prefix


class SourcedRoute(InterfaceSetting):
    """A static route that says which of its addresses the node sends from."""

    shown_by = "ip route"
    type: Literal["sourced-route"] = "sourced-route"
    prefix: Cidr
    via: Ip
    source: Ip

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.ROUTE, "netlink.add_route")

    def add(self) -> str:
        return f"ip route replace {self.prefix} via {self.via} src {self.source}"

    def remove(self) -> str:
        return f"ip route del {self.prefix} via {self.via} src {self.source}"


class Tunnel(InterfaceSetting):
    """One end of a point-to-point VXLAN tunnel. Of an existing one, commands can change the addresses and the MTU."""

    shown_by = "ip -d link show type vxlan"
    type: Literal["tunnel"] = "tunnel"
    mac: Mac
    vni: int = Field(ge=1, lt=2**24)
    local: Ip
    remote: Ip
    mtu: int = Field(ge=576, le=1500)

    def kernel_calls(self) -> list[KernelCall]:
        fields = {name: value for name, value in self if name not in ("type", "dev")}
        return self._call(ApplyOrder.TUNNEL, "netlink.add_vxlan", name=self.dev, **fields)

    def add(self) -> str:
        return f"ip link set {self.dev} type vxlan local {self.local} remote {self.remote}"

    def overwrites(self, other: BaseSetting) -> bool:
        return isinstance(other, Tunnel) and other.dev == self.dev


class MarkRule(BaseSetting):
    """A policy routing rule for the packets with a mark."""

    shown_by = "ip rule"
    type: Literal["mark-rule"] = "mark-rule"
    priority: int = Field(gt=0, lt=32766)
    mark: Number
    table: Number

    def kernel_calls(self) -> list[KernelCall]:
        matches = {"source": ANYWHERE, "destination": ANYWHERE, "incoming": None, "mark": self.mark}
        return self._call(
            ApplyOrder.DETAIL, "netlink.add_rule", priority=self.priority, action="lookup", table=self.table, **matches
        )

    def add(self) -> str:
        return f"ip rule add priority {self.priority} fwmark {self.mark} lookup {self.table}"

    def remove(self) -> str:
        return f"ip rule del priority {self.priority}"


class TrackedFlow(BaseSetting):
    """A conntrack entry for a UDP flow with fixed ports, which translates its destination to `translated`."""

    shown_by = "conntrack -L -p udp"
    type: Literal["tracked-flow"] = "tracked-flow"
    source: Ip
    destination: Ip
    port: PortNumber
    translated: Ip

    def kernel_calls(self) -> list[KernelCall]:
        return []  # The grader's copy of the network has none, so the lab runs `add()` in the agent's alone.

    def add(self) -> str:
        return f"conntrack -I {self._words()} --dst-nat {self.translated} --timeout 2000000 -u FIXED_TIMEOUT"

    def remove(self) -> str:
        return f"conntrack -D {self._words()}"

    def _words(self) -> str:
        """Return the flow as conntrack's arguments."""
        return f"-p udp -s {self.source} -d {self.destination} --sport {self.port} --dport {self.port}"
