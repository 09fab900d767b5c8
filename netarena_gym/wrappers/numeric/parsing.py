"""Parsing the routing environment's text, as an agent must: the brief, the symptoms and the interfaces' aliases."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx

_ALIASED = re.compile(r"^\d+: ((\w+)-eth\d+)@.*\n +alias \S+ (\S+) assigned (\S+)$", re.MULTILINE)


class FailingFlow(NamedTuple):
    """One symptom: traffic from a source to a target that does not do what it must."""

    blocked: bool
    """Whether it must be blocked and gets through, rather than must work and fails."""
    is_service: bool
    """Whether it is TCP or UDP traffic, rather than a ping."""
    is_remote: bool
    """Whether its target is a host, and not the source's own router."""
    source: str
    target: str
    service: str


class Interface(NamedTuple):
    """An interface's name, and the address and subnet that its alias says it is assigned."""

    dev: str
    cidr: str
    subnet: str

    @property
    def address(self) -> str:
        """The assigned address, without its prefix length."""
        return self.cidr.partition("/")[0]


def _names(text: str) -> Iterator[str]:
    """Expand a list of nodes such as `h1-h3,h7` into its names."""
    for part in text.split(","):
        first, _, last = part.partition("-")
        yield from (f"{first[0]}{number}" for number in range(int(first[1:]), int((last or first)[1:]) + 1))


def read_symptoms(observation: str) -> list[FailingFlow] | None:
    """Return the symptoms in an observation, simplest first, or `None` if it lists none, as they are unchanged."""
    _, heading, listed = observation.rpartition("\nSymptoms:\n")
    if not heading:
        return None
    flows = []
    for service, verb, blocks in re.findall(r"^(.+) must (work|be blocked): (.+)$", listed, re.MULTILINE):
        for sources, arrow, targets in map(str.split, blocks.split("; ")):
            pairs = list(itertools.product(_names(sources), _names(targets)))
            for source, target in pairs + [pair[::-1] for pair in pairs if arrow == "<->"]:
                flows.append(FailingFlow(verb != "work", service != "ping", target[0] == "h", source, target, service))
    return sorted(flows)


class Layout:
    """The topology that the brief describes, with the addresses of the interfaces whose aliases have been read."""

    def __init__(self, brief: str) -> None:
        self.router_of: dict[str, str] = {}
        self.lan_of: dict[str, str] = {}
        self._graph = nx.Graph(re.findall(r"(r\d+)--(r\d+)", brief))
        for lan, router, hosts in re.findall(r"^(\w+) on (r\d+): (\S+)$", brief, re.MULTILINE):
            for host in _names(hosts):
                self.router_of[host], self.lan_of[host] = router, lan
                self._graph.add_edge(host, router)
        read_only = re.search(r"change nothing, on (\S+)\.$", brief, re.MULTILINE)
        self.read_only = set(_names(read_only[1])) if read_only else set()
        self._ports: dict[str, dict[str, Interface]] = {}

    def path(self, source: str, target: str) -> list[str]:
        """Return the nodes on a shortest path, both ends included."""
        return list(nx.shortest_path(self._graph, source, target))

    def learn_addresses(self, observation: str) -> None:
        """Remember each interface whose alias appears in an observation."""
        for dev, node, subnet, cidr in _ALIASED.findall(observation):
            self._ports.setdefault(subnet, {})[node] = Interface(dev, cidr, subnet)

    def facing(self, node: str, peer: str) -> Interface | None:
        """Return the interface of `node` on a subnet that it shares with `peer`, if both have been seen there."""
        return next((ports[node] for ports in self._ports.values() if node in ports and peer in ports), None)
