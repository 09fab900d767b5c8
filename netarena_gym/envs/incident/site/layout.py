"""Choosing a site's features and size, before any address or setting exists."""

import random
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from netarena_gym.envs.incident.intents import PortRange
from netarena_gym.envs.linux.topologies.links import Links

Shape = Literal["campus", "branches", "datacenter"]
SHAPES: tuple[Shape, ...] = ("campus", "branches", "datacenter")
TOWNS = ("york", "leeds", "bath", "derby", "hull", "ely", "truro", "wells")
OUTSIDE = "internet"
_MAX_BRANCHES = 6


def tcp(low: int, high: int = 0) -> PortRange:
    """Return a TCP port, or a range of them."""
    return PortRange(protocol="tcp", low=low, high=high or low)


def udp(port: int) -> PortRange:
    """Return a UDP port."""
    return PortRange(protocol="udp", low=port, high=port)


PING, SSH, FEED = PortRange(protocol="icmp"), tcp(22), udp(5140)


class HostKind(NamedTuple):
    """A host that a site may have: its subnet, what it is, its services besides ssh, and how often it is there."""

    lan: str
    about: str
    services: tuple[PortRange, ...] = ()
    chance: float = 1.0


HOSTS = {
    "staff1": HostKind("staff", "the office manager's PC"),
    "admin1": HostKind("admin", "the network team's workstation"),
    "ns1": HostKind("infra", "name server"),
    "wiki": HostKind("apps", "the intranet", (tcp(80), tcp(443))),
    "extweb": HostKind(OUTSIDE, "a public web site, and a visitor of ours", (tcp(80), tcp(443))),
    # The smallest site has only those above. A site that must shrink loses the last of the others first.
    "staff2": HostKind("staff", "the reception's PC", chance=0.95),
    "shop": HostKind("dmz", "the web shop", (tcp(443),), 0.9),
    "erp": HostKind("apps", "the accounting system", (tcp(8443),), 0.85),
    "db": HostKind("data", "the database", (tcp(5432),), 0.85),
    "eng1": HostKind("eng", "a developer's PC", chance=0.8),
    "eng2": HostKind("eng", "another developer's PC", chance=0.85),
    "extdns": HostKind(OUTSIDE, "the provider's name server"),
    "git": HostKind("apps", "the source repository", (tcp(443),), 0.7),
    "fin1": HostKind("finance", "an accountant's PC", chance=0.65),
    "guest1": HostKind("guest", "a visitor's laptop", chance=0.6),
    "sftp": HostKind("dmz", "the file drop", (FEED,), 0.7),
    "partner": HostKind(OUTSIDE, "our logistics partner", (tcp(443),), 0.9),
    "ns2": HostKind("infra", "second name server", chance=0.35),
    "mon": HostKind("infra", "monitoring", chance=0.5),
    "backup": HostKind("data", "the backup server", (tcp(10005),), 0.45),
}
_ALWAYS = 5
_NEEDS = {"eng2": "eng1", "git": "eng1", "sftp": "shop", "partner": "sftp"}


@dataclass
class Branch:
    """A branch office. With `bgp` it has a leased line, and its tunnel is the backup."""

    name: str
    routing: Literal["static", "ospf", "bgp"]
    breakout: Literal["", "mark", "source"] = ""
    """How its guests' traffic is steered straight to the Internet, if it has guests."""


@dataclass
class SiteLayout:
    """The features of a site."""

    shape: Shape
    interior: Literal["static", "ospf", "ibgp"]
    cores: int
    is_balanced: bool
    """Whether two cores share the load. If not, the second is a standby."""
    uplinks: int
    access_routers: int
    hosts: list[str]
    has_ipv6: bool
    has_hairpin: bool
    branches: list[Branch] = field(default_factory=list)
    extra_clients: int = 0
    topology: Links = ()
    """A user's own routers and links, in place of the cores and the access routers."""

    def adopt(self, topology: Links) -> None:
        """Make a user's topology the headquarters' network. It runs OSPF, and one of its routers is the core."""
        self.topology, self.interior, self.cores, self.is_balanced = topology, "ospf", 1, False

    @property
    def nodes(self) -> int:
        """The number of routers and hosts in a site without a user's topology."""
        routers = 1 + self.uplinks + self.cores + self.access_routers + bool(self.branches)
        return routers + len(self.hosts) + sum(2 + bool(each.breakout) for each in self.branches) + self.extra_clients

    @property
    def features(self) -> set[str]:
        """The names by which kinds ask for a site's hosts and features."""
        routing = {self.interior, *(each.routing for each in self.branches)}
        flags = {
            "two cores": self.cores > 1,
            "balanced": self.is_balanced,
            "standby": self.cores > 1 and not self.is_balanced,
            "two uplinks": self.uplinks > 1,
            "ipv6": self.has_ipv6,
            "hairpin": self.has_hairpin,
            "tunnel": self.branches,
            "breakout": any(each.breakout for each in self.branches),
            "ospf": self.interior != "static",
            "bgp": self.uplinks > 1 or "bgp" in routing,
        }
        branches = (
            words for each in self.branches for words in (f"{each.routing} branch", f"{each.breakout} breakout")
        )
        return {
            *self.hosts,
            f"{self.interior} interior",
            *branches,
            *(name for name, is_there in flags.items() if is_there),
        }

    @property
    def outline(self) -> str:
        """The main features in words. With a task's leading kind, they decide its split."""
        core = ("balanced cores" if self.is_balanced else "standby core") if self.cores > 1 else "one core"
        extras = [name for name in ("tunnel", "ipv6") if name in self.features]
        return ", ".join([self.shape, self.interior, core, f"{self.uplinks} uplinks", *extras])


def sample_layout(rng: random.Random, shape: Shape | None, nodes: int | None) -> SiteLayout:
    """Sample a site's features. With `nodes`, drop or add some until the site has exactly that many."""
    shape = shape or rng.choice(SHAPES)
    interiors: dict[Shape, list[Literal["static", "ospf", "ibgp"]]] = {
        "campus": ["static", "ospf", "ospf", "ospf"],
        "branches": ["static", "ospf", "ospf", "ospf"],
        "datacenter": ["ibgp", "ibgp", "ospf"],
    }
    interior = rng.choice(interiors[shape])
    is_dual = shape == "datacenter" or (interior == "ospf" and rng.random() < (0.75 if shape == "campus" else 0.3))
    hosts: list[str] = []
    for name, kind in HOSTS.items():
        hosts += [name] if _NEEDS.get(name, name) in (*hosts, name) and rng.random() < kind.chance else []
    layout = SiteLayout(
        shape,
        interior,
        cores=1 + is_dual,
        is_balanced=is_dual and rng.random() < 0.45,
        uplinks=2 if shape == "datacenter" or rng.random() < 0.3 else 1,
        access_routers=rng.choice({"campus": (2, 2, 3), "branches": (1, 1, 2), "datacenter": (2, 3, 3)}[shape]),
        hosts=hosts,
        has_ipv6=rng.random() < 0.5,
        has_hairpin=rng.random() < 0.5,
    )
    for _ in range(rng.choice({"campus": (0, 0, 1), "branches": (2, 2, 3), "datacenter": (0, 0, 0, 1)}[shape])):
        _add_branch(rng, layout)
    if nodes:
        _resize(rng, layout, nodes)
    return layout


def _add_branch(rng: random.Random, layout: SiteLayout) -> None:
    """Give a site one more branch, routed in a way that suits its interior."""
    name = rng.choice([town for town in TOWNS if all(town != each.name for each in layout.branches)])
    branch = Branch(name, "static", rng.choice(["", "", "mark", "mark", "source"]))
    if layout.interior != "static":
        has_bgp = layout.interior == "ibgp" or any(each.routing == "bgp" for each in layout.branches)
        branch.routing = rng.choice(["static", "ospf", "ospf"] if has_bgp else ["static", "ospf", "ospf", "bgp", "bgp"])
    layout.branches.append(branch)


def _resize(rng: random.Random, layout: SiteLayout, nodes: int) -> None:
    """Shrink or grow a layout to a number of nodes."""
    while layout.nodes + 20 < nodes and len(layout.branches) < _MAX_BRANCHES:
        _add_branch(rng, layout)
    while layout.nodes > nodes:
        routers = layout.nodes - len(layout.hosts)
        if len(layout.hosts) > max(_ALWAYS, routers):
            layout.hosts.pop()
        elif len(layout.branches) > (layout.shape == "branches" and nodes >= 12):
            layout.branches.pop()
        elif layout.access_routers > 1:
            layout.access_routers -= 1
        elif layout.uplinks > 1:
            layout.uplinks = 1
        elif layout.cores > 1:
            layout.cores, layout.is_balanced, layout.interior = 1, False, "ospf"
        elif layout.access_routers:
            layout.access_routers = 0
        else:
            layout.hosts.pop()
    layout.extra_clients = nodes - layout.nodes
