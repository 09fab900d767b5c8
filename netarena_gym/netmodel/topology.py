"""How a network is cabled, and which addresses it is meant to have."""

from typing import Annotated

from pydantic import Field

from netarena_gym.core.task import TaskData

# Stored tasks are untrusted data, and these strings end up in firewall scripts and paths.
_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,14}$")]
Ip = Annotated[str, Field(pattern=f"^{_IPV4}$")]
Cidr = Annotated[str, Field(pattern=f"^{_IPV4}/(3[0-2]|[12]?[0-9])$")]
Mac = Annotated[str, Field(pattern="^[0-9a-f]{2}(:[0-9a-f]{2}){5}$")]


class Port(TaskData):
    """One interface of one node, with the addresses that it is meant to have."""

    node: Name
    dev: Name
    address: Ip
    mac: Mac


class Segment(TaskData):
    """A subnet: a switch with a router and its hosts, or a cable between two routers."""

    name: Name
    subnet: Cidr
    switched: bool
    """Whether it is a LAN with hosts, and not a link between two routers."""
    ports: tuple[Port, ...] = Field(min_length=2)
    """On a switch, the router comes first."""

    @property
    def gateway(self) -> Port:
        """The router's port on a LAN, or the first end of a link."""
        return self.ports[0]

    @property
    def hosts(self) -> tuple[Port, ...]:
        """The hosts' ports, of which a link between routers has none."""
        return self.ports[1:] if self.switched else ()

    def port(self, node: str) -> Port:
        """Return a node's port on this segment."""
        return next(port for port in self.ports if port.node == node)

    def description(self, port: Port) -> str:
        """Return an interface's alias, which tells the agent what its address is meant to be."""
        return f"{self.name} {self.subnet} assigned {self.cidr(port)}"

    def cidr(self, port: Port) -> str:
        """Return a port's address with the subnet's prefix length."""
        return f"{port.address}/{self.subnet.partition('/')[2]}"
