"""A flow: one kind of traffic between two nodes, which must work or must be blocked."""

from typing import NamedTuple

OTHER_PORTS = 0


class Flow(NamedTuple):
    source: str
    target: str
    protocol: str
    """`icmp`, `tcp` or `udp`."""
    allowed: bool
    address: str
    """What the source dials: the target's own address, or one that is published for it."""
    port: int
    """What the source dials. `OTHER_PORTS` stands for every port on which the target offers nothing."""
    source_address: str
    """The sender, as the target must see it."""
    target_address: str
    target_port: int

    @property
    def service(self) -> str:
        if self.protocol == "icmp":
            return "ping"
        label = f"{self.protocol}/{self.port or 'other'}"
        if self.address == self.target_address:
            return label
        return f"{self.protocol}/{self.target_port} published as {self.port}" if self.port else f"published {label}"

    @property
    def name(self) -> str:
        """The name of its check."""
        return f"{self.service} {self.source} -> {self.target}"
