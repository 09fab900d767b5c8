"""What a site is meant to do, as data. The documents are the same in words, and the grader checks nothing else."""

import functools
import ipaddress
import socket
from collections.abc import Iterable, Sequence
from typing import Literal

from netarena_gym.core.task import TaskData
from netarena_gym.envs.incident.config.fields import AnyAddress, AnyPrefix, DomainName
from netarena_gym.netmodel.firewall import PortNumber
from netarena_gym.netmodel.topology import Cidr, Ip, Name

INTERNET: Literal["internet"] = "internet"
Parties = tuple[AnyPrefix | Literal["internet"], ...]
"""Prefixes. `INTERNET` stands for every address outside the site's own blocks."""


@functools.lru_cache(maxsize=8192)
def network(prefix: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    """Return an address or a prefix of either version of IP as a network."""
    return ipaddress.ip_network(prefix, strict=False)


@functools.lru_cache(maxsize=8192)
def _bits(prefix: str) -> str:
    """Return a prefix's version of IP and its fixed bits as text, which starts with that of each prefix around it."""
    address, _, length = prefix.partition("/")
    family, version, width = (socket.AF_INET6, 6, 128) if ":" in address else (socket.AF_INET, 4, 32)
    return f"{version}{int.from_bytes(socket.inet_pton(family, address)):0{width}b}"[: 1 + int(length or width)]


@functools.lru_cache(maxsize=65536)
def within(part: str, whole: str) -> bool:
    """Return whether an address or a prefix lies within a prefix."""
    return _bits(part).startswith(_bits(whole))


def within_any(part: str, wholes: tuple[str, ...]) -> bool:
    """Return whether an address or a prefix lies within one of some prefixes."""
    return _bits(part).startswith(_bits_of_each(wholes))


@functools.lru_cache(maxsize=8192)
def _bits_of_each(prefixes: tuple[str, ...]) -> tuple[str, ...]:
    """Return the `_bits()` of some prefixes. The Internet is left out."""
    return tuple(_bits(prefix) for prefix in prefixes if prefix != INTERNET)


def outermost(prefixes: Iterable[str]) -> tuple[str, ...]:
    """Return some prefixes, without those that another of them holds."""
    own = tuple(dict.fromkeys(prefixes))
    return own if len(own) < 2 else _outermost(own)


@functools.lru_cache(maxsize=1024)
def _outermost(own: tuple[str, ...]) -> tuple[str, ...]:
    """Return distinct prefixes, without those that another of them holds."""
    return tuple(prefix for prefix in own if not any(prefix != other and within(prefix, other) for other in own))


class PortRange(TaskData):
    """A protocol with a range of destination ports. For `icmp` it stands for pings, in either version of IP."""

    protocol: Literal["tcp", "udp", "icmp"]
    low: PortNumber = 0
    high: PortNumber = 0

    def __str__(self) -> str:
        if self.protocol == "icmp":
            return "ping"
        return f"{self.protocol}/{self.low}" + (f"-{self.high}" if self.high > self.low else "")

    def covers(self, protocol: str, port: int) -> bool:
        """Return whether traffic of a protocol, to a port, is in the range."""
        return protocol == self.protocol and self.low <= port <= self.high


class Clause(TaskData):
    """One clause of the access policy. With no services, it applies to all traffic."""

    allows: bool
    sources: Parties
    destinations: Parties
    services: tuple[PortRange, ...] = ()


class AccessPolicy(TaskData):
    """The clauses that decide all traffic between subnets. The first that applies decides."""

    blocks: tuple[AnyPrefix, ...]
    """The site's own address blocks."""
    clauses: tuple[Clause, ...]

    def is_inside(self, address: str) -> bool:
        """Return whether an address is the site's own."""
        return within_any(address, self.blocks)

    def names(self, parties: tuple[str, ...], address: str) -> bool:
        """Return whether an address is one of these parties'."""
        return within_any(address, parties) or (INTERNET in parties and not self.is_inside(address))

    def naming(self, address: str, side: Literal["sources", "destinations"]) -> frozenset[int]:
        """Return the numbers of the clauses that name an address on one side."""
        return frozenset(n for n, clause in enumerate(self.clauses, 1) if self.names(getattr(clause, side), address))

    def deciding(self, numbers: Iterable[int], protocol: str, port: int) -> int:
        """Return the first of these clauses that applies to a service. The number after the last denies all else."""
        for number in sorted(numbers):
            services = self.clauses[number - 1].services
            if not services or any(each.covers(protocol, port) for each in services):
                return number
        return len(self.clauses) + 1

    def allows(self, number: int) -> bool:
        """Return whether the clause with this number allows its traffic."""
        return number <= len(self.clauses) and self.clauses[number - 1].allows

    def clause_for(self, source: str, destination: str, protocol: str, port: int) -> int:
        """Return the number of the clause that decides some traffic."""
        between = (
            number
            for number, clause in enumerate(self.clauses, 1)
            if self.names(clause.destinations, destination) and self.names(clause.sources, source)
        )
        return self.deciding(between, protocol, port)


class Publication(TaskData):
    """A service that is published by destination NAT."""

    protocol: Literal["tcp", "udp"]
    public_address: Ip
    public_port: PortNumber
    address: Ip
    port: PortNumber


class Usage(TaskData):
    """One host's use of a service: a request and a reply of several full packets each."""

    source: Name
    target: Name
    name: DomainName | None = None
    """The name by which its users know the target."""
    address: AnyAddress
    """The address that is dialled: the target's own, or a published one."""
    protocol: Literal["tcp", "udp"] = "tcp"
    port: PortNumber
    target_port: PortNumber
    seen_as: tuple[AnyAddress, ...] = ()
    """The source addresses that the target may see, or none if any will do."""
    source_port: PortNumber = 0
    """The fixed source port of a feed, which is one UDP flow that never ends."""

    @property
    def service(self) -> str:
        """The protocol and the dialled port in words."""
        return f"{self.protocol}/{self.port}" + (" over IPv6" if ":" in self.address else "")


class Lookup(TaskData):
    """A name that a host must be able to resolve, with exactly these answers."""

    node: Name
    name: DomainName
    record: Literal["A", "AAAA", "TXT"] = "A"
    answers: tuple[str, ...]


class Adjacency(TaskData):
    """An OSPF adjacency or a BGP session that must be up."""

    daemon: Literal["ospfd", "bgpd"]
    router: Name
    peer: Name
    address: Ip
    """The peer's address."""


class Entrance(TaskData):
    """A link by which a provider's router could hand the site a packet from the Internet."""

    provider: Name
    address: Ip
    """The address of the site's end."""


class SiteIntents(TaskData):
    """All that is graded in a site."""

    policy: AccessPolicy
    publications: tuple[Publication, ...] = ()
    usages: tuple[Usage, ...]
    lookups: tuple[Lookup, ...] = ()
    adjacencies: tuple[Adjacency, ...] = ()
    entrances: tuple[Entrance, ...] = ()
    public_block: Cidr
    """The only prefix that the providers may learn from the site."""
    standby_links: tuple[Name, ...] = ()
    """The links that carry no traffic while all others are up."""
    redundant_links: tuple[Name, ...] = ()
    """The links of which any one may fail without loss of IPv4 service."""


def sorted_ranges(services: Sequence[PortRange], protocol: str) -> tuple[tuple[int, int], ...]:
    """Return the ranges of ports that these services have in one protocol."""
    return tuple(sorted((each.low, each.high) for each in services if each.protocol == protocol))
