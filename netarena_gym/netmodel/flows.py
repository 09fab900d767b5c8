"""Flows, and the checks that are made of them."""

from dataclasses import dataclass
from typing import NamedTuple

from netarena_gym.core.checks import Check

OTHER_PORTS = 0


class Flow(NamedTuple):
    """One kind of traffic from one node to another, which must work or must be blocked."""

    source: str
    target: str
    protocol: str
    """`icmp`, `tcp` or `udp`. For traffic that a task does not list, it may be any protocol in words."""
    allowed: bool
    address: str
    """The address that the source dials: the target's own address, or one that is published for it."""
    port: int
    """The port that the source dials. `OTHER_PORTS` stands for every port on which the target offers nothing."""
    source_address: str
    """The sender's address, as the target must see it."""
    target_address: str
    target_port: int

    @property
    def service(self) -> str:
        """The protocol and port in words, such as `ping` or `tcp/443`."""
        if self.protocol not in ("tcp", "udp"):
            return "ping" if self.protocol == "icmp" else self.protocol
        label = f"{self.protocol}/{self.port or 'other'}"
        if self.address == self.target_address:
            return label
        return f"{self.protocol}/{self.target_port} published as {self.port}" if self.port else f"published {label}"

    @property
    def name(self) -> str:
        """The flow in words: `tcp/443 h1 -> h5`."""
        return f"{self.service} {self.source} -> {self.target}"


@dataclass(frozen=True, eq=False)
class FlowCheck(Check):
    """The check that a flow works, or is blocked, as it is meant to."""

    flow: Flow
    condition: str = ""
    """Words that narrow the check, and that stand before the flow's name: `off link2, `."""

    @classmethod
    def of(cls, flow: Flow, condition: str = "") -> "FlowCheck":
        """Return the check of a flow."""
        return cls("flow", (flow.source, flow.target), condition + flow.name, flow, condition)
