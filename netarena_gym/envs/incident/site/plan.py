"""`SitePlan`, a healthy site under construction."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import networkx as nx

from netarena_gym.envs.incident.config.firewall import FilterRule
from netarena_gym.envs.incident.config.kernel import SourcedRoute
from netarena_gym.envs.incident.intents import AccessPolicy, Adjacency, Lookup, PortRange, Publication, Usage
from netarena_gym.envs.incident.site.layout import OUTSIDE, SiteLayout
from netarena_gym.netmodel.addresses import offset, size, span
from netarena_gym.netmodel.settings import Route
from netarena_gym.netmodel.topology import Port, Segment

ItemT = TypeVar("ItemT")
EDGE, HUB = "fw1", "wan1"
_COMPANIES = ("alder", "birch", "cedar", "hazel", "larch", "maple", "rowan", "willow")


@dataclass(eq=False)
class Lan:
    """A subnet with hosts."""

    name: str
    about: str
    role: Literal["client", "server"]
    segment: Segment
    subnet6: str | None = None
    is_guest: bool = False
    branch: str = ""
    bypassed: frozenset[str] = frozenset()
    """The other routers with subnets that its traffic reaches without crossing a core, in a user's topology."""

    @property
    def subnet(self) -> str:
        """Its IPv4 prefix."""
        return self.segment.subnet

    @property
    def prefixes(self) -> tuple[str, ...]:
        """Its prefix in each version of IP that it has."""
        return (self.subnet, self.subnet6) if self.subnet6 else (self.subnet,)

    @property
    def gateway(self) -> Port:
        """Its router's port."""
        return self.segment.gateway

    @property
    def hosts(self) -> list[str]:
        """The names of its hosts."""
        return [port.node for port in self.segment.hosts]


@dataclass
class Link:
    """A cable or a tunnel between two routers. The first end is the nearer to the Internet."""

    segment: Segment
    medium: Literal["cable", "tunnel", "leased line", "provider's line"] = "cable"
    cost: int = 10
    is_standby: bool = False
    is_redundant: bool = False
    subnet6: str | None = None

    @property
    def name(self) -> str:
        """The name of its segment."""
        return self.segment.name

    @property
    def routers(self) -> tuple[str, ...]:
        """The routers at its ends."""
        return tuple(port.node for port in self.segment.ports)

    def end(self, router: str) -> Port:
        """Return a router's port."""
        return self.segment.port(router)

    def far_end(self, router: str) -> Port:
        """Return the port that faces a router."""
        return next(port for port in self.segment.ports if port.node != router)


@dataclass(eq=False)
class PlannedNode:
    """A router or a host."""

    name: str
    about: str
    address: str
    """A host's address, or a router's loopback address."""
    lan: Lan | None = None
    address6: str | None = None
    services: tuple[PortRange, ...] = ()
    is_foreign: bool = False
    is_extra: bool = False
    """Whether it is one of the further clients of a large site, which behave like the first of their subnet."""

    @property
    def addresses(self) -> tuple[str, ...]:
        """Its address in each version of IP that it has."""
        return (self.address, self.address6) if self.address6 else (self.address,)


class PlacedRule(NamedTuple):
    """A firewall rule with its node and its purpose, by which faults find it."""

    node: str
    rule: FilterRule
    role: str
    """`clause` for a rule that enforces a clause of the policy, or a word such as `established` or `snat`."""
    guards: str = ""
    """The subnet, `internet`, or the node itself, to which the traffic goes that the rule decides."""
    sources: tuple[str, ...] = ()
    """The prefixes that it matches, also where it names them through a set."""


class Exclusion(NamedTuple):
    """The rules on the way that keep a subnet out, where the rule in front of the target is wide enough to admit it."""

    placed: PlacedRule
    intruder: Lan
    drops: dict[str, tuple[FilterRule, ...]]
    """The rules of each node: of one, or of both cores."""


class Announced(NamedTuple):
    """The item by which the rest of the site learns of a subnet, with its node and its category."""

    node: str
    item: Any
    category: str


@dataclass
class SitePlan:
    """A healthy site while it is generated: its cabling, each node's items, its intents and its design in words."""

    rng: random.Random
    layout: SiteLayout
    nodes: dict[str, PlannedNode] = field(default_factory=dict)
    lans: dict[str, Lan] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    items: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    design: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The sentences of the design document, by their heading."""
    history: list[tuple[str, str]] = field(default_factory=list)
    """Past changes that left a harmless trace, each with its node."""
    clause_texts: list[str] = field(default_factory=list)
    policy: AccessPolicy = field(default_factory=lambda: AccessPolicy(blocks=(), clauses=()))
    rules: list[PlacedRule] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    announced: dict[str, Announced] = field(default_factory=dict)
    adjacencies: list[Adjacency] = field(default_factory=list)
    publications: list[Publication] = field(default_factory=list)
    public_source: dict[str, str] = field(default_factory=dict)
    """For each subnet, the address under which the Internet sees it."""
    usages: list[Usage] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.number = self.rng.randint(16, 199)
        self.block, self.block6 = f"10.{self.number}.0.0/16", f"2001:db8:{self.number}::/48"
        self.public_block = f"203.0.113.{16 * self.rng.randrange(16)}/28"
        self.company = f"{self.rng.choice(_COMPANIES)}.example"
        self.domain = f"{self.rng.choice(['corp', 'int', 'lan'])}.{self.company}"
        self.asn = self.rng.randrange(64512, 64900)
        self.cores: list[str] = []
        self.access: list[str] = []
        self.transit: list[str] = []
        """The routers of a user's topology that are neither the core nor access routers."""
        self.link_block = f"10.{self.number}.224.0/20" if self.layout.topology else f"10.{self.number}.250.0/24"
        self.branch_blocks: dict[str, str] = {}
        self._picked_addresses: set[str] = set()
        self._interfaces: defaultdict[str, int] = defaultdict(int)
        self._paths: dict[str, dict[str, list[str]]] = {}

    # What is there.

    @property
    def routers(self) -> list[str]:
        """The site's own routers."""
        return [name for name, node in self.nodes.items() if not node.lan and not node.is_foreign]

    @property
    def hosts(self) -> list[PlannedNode]:
        """The site's own hosts, without the extra clients."""
        return [node for node in self.nodes.values() if node.lan and not node.is_foreign and not node.is_extra]

    @property
    def inside(self) -> list[Lan]:
        """The site's own subnets with hosts."""
        return [lan for lan in self.lans.values() if lan.name != OUTSIDE]

    @property
    def uplinks(self) -> list[Link]:
        """The links from the edge firewall to the providers, the primary first."""
        return [link for link in self.links_of(EDGE) if link.medium == "provider's line"]

    @property
    def segments(self) -> list[Segment]:
        """Every link and subnet."""
        return [*(link.segment for link in self.links), *(lan.segment for lan in self.lans.values())]

    def lan_of(self, host: str) -> Lan:
        """Return a host's subnet."""
        lan = self.nodes[host].lan
        assert lan
        return lan

    def lans_of(self, router: str) -> list[Lan]:
        """Return the subnets whose gateway is this router."""
        return [lan for lan in self.lans.values() if lan.gateway.node == router]

    def links_of(self, router: str) -> list[Link]:
        """Return a router's links."""
        return [link for link in self.links if router in link.routers]

    def link(self, one: str, other: str) -> Link:
        """Return the link between two routers."""
        return next(link for link in self.links_of(one) if other in link.routers)

    def link_towards(self, core: str, router: str) -> Link:
        """Return a core's link to a router, or in a user's topology the first link on the way there."""
        return self.link(core, self.path(core, router)[1] if self.layout.topology else router)

    def find(self, node: str, kind: type[ItemT], **fields: object) -> list[ItemT]:
        """Return a node's items of one type that have these values in their fields."""
        own = (item for item in self.items[node] if isinstance(item, kind))
        return [item for item in own if all(getattr(item, name) == value for name, value in fields.items())]

    def has_own_routes(self, host: str) -> bool:
        """Return whether a host has an IPv4 route besides its default route."""
        return sum(isinstance(item, Route | SourcedRoute) for item in self.items[host]) > 1

    def path(self, router: str, destination: str) -> list[str]:
        """Return the routers on a cheapest way between two of the site's own, with both."""
        if router not in self._paths:
            inner = (link for link in self.links if link.medium != "provider's line")
            graph = nx.Graph((*link.routers, {"weight": link.cost}) for link in inner)
            self._paths[router] = nx.single_source_dijkstra_path(graph, router)
        return self._paths[router][destination]

    def route(self, router: str, prefix: str, towards: str, **fields: Any) -> Route:
        """Return a static route on a router, along a cheapest way to another."""
        link = self.link(router, self.path(router, towards)[1])
        return Route(prefix=prefix, via=link.far_end(router).address, dev=link.end(router).dev, **fields)

    def unused_address(self, segment: Segment) -> str:
        """Pick an address of a subnet that no node has, that is not its last, and that has not been picked before."""
        addresses = (*(port.address for port in segment.ports), *self._picked_addresses)
        taken = {span(address)[0] - span(segment.subnet)[0] for address in addresses}
        free = [place for place in range(2, min(size(segment.subnet) - 2, 240)) if place not in taken]
        self._picked_addresses.add(address := offset(segment.subnet, self.rng.choice(free)))
        return address

    # What can be added.

    def add(self, node: str, *items: Any) -> None:
        """Append items to a node's configuration."""
        self.items[node] += items

    def new_port(self, node: str, address: str, stem: str = "eth") -> Port:
        """Return a node's next interface, with a random MAC address."""
        number = self._interfaces[f"{node} {stem}"]
        self._interfaces[f"{node} {stem}"] += 1
        return Port(
            node=node, dev=f"{node}-{stem}{number}", address=address, mac=f"02:{self.rng.randbytes(5).hex(':')}"
        )


def in_ipv6(subnet6: str, port: Port) -> str:
    """Return a port's IPv6 address, which ends in the digits of its IPv4 address's last part."""
    return f"{subnet6.partition('/')[0]}{port.address.rpartition('.')[2]}"
