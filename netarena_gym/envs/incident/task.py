"""An incident: a healthy site with its intents and documents, the faults in it, and the right answer."""

from enum import IntEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from netarena_gym.core.task import TaskData
from netarena_gym.envs.incident.config.fields import AnyAddress, AnyPrefix
from netarena_gym.envs.incident.config.items import ConfigItem, Layer, layer_of
from netarena_gym.envs.incident.intents import PortRange, SiteIntents, Usage
from netarena_gym.envs.linux.faults import Edit, Stage
from netarena_gym.envs.linux.task import LinuxTask
from netarena_gym.envs.tickets.world import TicketTask
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.topology import Name, Segment

MIN_NODES, MAX_NODES = 8, 160
CATEGORIES = {
    "interface": "state, MTU, qdisc, or a tunnel's ends",
    "address": "addresses, masks, ARP",
    "route": "static routes, `ip rule`, forwarding and rp_filter sysctls",
    "ospf": "FRR's OSPF, with what it redistributes",
    "bgp": "FRR's BGP, with its filters",
    "filter": "firewall rules, sets and marks; for a hole, the node that admits it will do",
    "nat": "NAT rules, conntrack entries",
    "dns": "dnsmasq, resolv.conf, hosts",
}


class RepairPhase(IntEnum):
    """When a fault is repaired, so that the repair neither cuts traffic off nor lets it through another fault."""

    PREPARE = 0
    """Allowed traffic stops depending on a hole."""
    CLOSE = 1
    """A hole or a leak is closed, which an outage may be hiding."""
    RESTORE = 2
    """Packets can take a path again."""
    REROUTE = 3
    """Traffic moves, onto paths that work by now."""


class SiteNode(TaskData):
    """A router or a host as the inventory has it."""

    role: Literal["router", "client", "server"]
    addresses: tuple[AnyAddress, ...] = Field(min_length=1)
    """A host's addresses, or a router's loopback address. IPv4 comes first."""
    subnets: tuple[AnyPrefix, ...] = ()
    """The prefixes of a host's LAN."""
    services: tuple[PortRange, ...] = ()
    """The ports on which it listens."""
    is_foreign: bool = False
    """Whether it belongs to somebody else, and so is read-only."""


class InjectedFault(Edit[ConfigItem]):
    """One cause: items that are wrong in one layer of one node. A kind may inject several."""

    category: str
    phase: RepairPhase
    may_stay: bool = False
    """Whether the wrong items are harmless in themselves, as in an omission or at one end of a mismatch."""
    also: tuple[tuple[Name, str], ...] = ()
    """Other nodes and categories that name the cause as truly."""
    drill: Name | None = None
    """The redundant link whose failure shows the fault, if nothing else does."""

    @property
    def layer(self) -> Layer:
        """The layer that its items are in."""
        return layer_of((*self.added, *self.removed)[0])

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        """Refuse a fault without items."""
        if not self.added and not self.removed:
            raise ValueError("a fault adds or removes something")
        return self


class IncidentTask(LinuxTask, TicketTask):
    """A site, the faults in it, and what the ticket may say. The ticket's true complaints follow from the faults."""

    outline: Annotated[str, Field(max_length=200)]
    """The features that decide the split, together with the leading kind."""
    inventory: dict[Name, SiteNode] = Field(min_length=MIN_NODES, max_length=MAX_NODES)
    tunnels: tuple[Name, ...] = ()
    """The segments that are tunnels, and have no cable."""
    healthy: dict[Name, tuple[ConfigItem, ...]]
    intents: SiteIntents
    faults: tuple[InjectedFault, ...] = Field(max_length=12)
    refused: Usage | None = None
    """Traffic that the policy denies, and that the ticket complains of all the same."""
    ticket_seed: int
    unreported: tuple[Name, ...] = ()
    """The hosts that suffer from a fault which nobody has noticed. The ticket names them only if nothing else fails."""

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        """Refuse a task that names a node or a link which its cabling lacks."""
        cabled, intents = {port.node for segment in self.segments for port in segment.ports}, self.intents
        usages = (*intents.usages, *filter(None, [self.refused]))
        named = {
            *(fault.node for fault in self.faults),
            *(node for usage in usages for node in (usage.source, usage.target)),
            *(node for each in intents.adjacencies for node in (each.router, each.peer)),
            *(lookup.node for lookup in intents.lookups),
            *(entrance.provider for entrance in intents.entrances),
        }
        links = {*intents.standby_links, *intents.redundant_links, *(each.drill for each in self.faults if each.drill)}
        unknown = (cabled ^ set(self.inventory)) | (cabled ^ set(self.healthy)) | (named - cabled)
        if unknown := unknown | (links - {segment.name for segment in self.segments}):
            raise ValueError(f"{min(unknown)!r} is not in both the cabling and the configuration")
        return self

    @property
    def nodes(self) -> list[str]:
        """The names of all routers and hosts."""
        return list(self.inventory)

    @property
    def read_only(self) -> tuple[str, ...]:
        """The nodes that the agent may inspect, and must not change."""
        return tuple(name for name, node in self.inventory.items() if node.is_foreign)

    def segment(self, name: str) -> Segment:
        """Return a subnet or a link by its name."""
        return next(segment for segment in self.segments if segment.name == name)

    def flows(self) -> list[Flow]:
        """Return no flows: an incident's traffic follows from its `intents`."""
        return []

    def broken(self) -> dict[str, tuple[ConfigItem, ...]]:
        """Return each node's items at the start of an episode."""
        items = dict(self.healthy)
        for fault in self.faults:
            items[fault.node] = fault.applied_to(items[fault.node], Stage.PRESENT)
        return items

    def structure(self) -> object:
        """Return what decides the split: the composition of the site's main features and the leading kind."""
        return composition(self.outline, self.kinds)


def composition(outline: str, kinds: tuple[str, ...]) -> object:
    """Return the structure of a task with this outline and these kinds, of which the first leads."""
    return [outline, *kinds[:1]]
