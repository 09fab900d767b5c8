"""Generating a network's shape, size and address plan."""

import itertools
import random
from dataclasses import dataclass, field

from netarena_gym.envs.linux.options import MIN_SUBNETS, SizeOptions
from netarena_gym.netmodel.addresses import offset, size
from netarena_gym.netmodel.topology import Port, Segment

Cables = list[tuple[int, int]]
"""The links between routers, as pairs of the routers' numbers."""

OUTSIDE = "outside"
_USUAL_ROUTERS = {1: (1, 1, 1, 1, 2, 2, 3, 4, 4), 2: (1, 1, 1, 2, 2, 3, 4, 4, 5), 3: (2, 2, 3, 3, 4, 4, 5, 6)}
_USUAL_SUBNETS = (2, 3, 4, 4, 5, 5, 6)
_USUAL_HOSTS = (1, 2, 2, 3)
_OUTSIDE_SUBNETS = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")  # Reserved for documentation.


def chain(routers: int, rng: random.Random) -> Cables:
    """Return the cables that join the routers in a line."""
    return list(itertools.pairwise(range(routers)))


def ring(routers: int, rng: random.Random) -> Cables:
    """Return the cables that join the routers in a circle."""
    return [*chain(routers, rng), (0, routers - 1)]


def tree(routers: int, rng: random.Random) -> Cables:
    """Return the cables of a random tree with r0 at its root."""
    return [(rng.randrange(child) if child > 3 else 0, child) for child in range(1, routers)]


def leaf_spine(routers: int, rng: random.Random) -> Cables:
    """Return the cables that join every leaf to every spine. The last two to four routers are the spines."""
    leaves = routers - rng.randint(2, max(2, min(4, routers // 3)))
    return [(leaf, spine) for leaf in range(leaves) for spine in range(leaves, routers)]


_SHAPES = {"chain": (chain, 2), "ring": (ring, 3), "tree": (tree, 4), "leaf-spine": (leaf_spine, 4)}


@dataclass
class Cabling:
    """The plan of a generated network before it has settings: its routers, subnets and links, with their addresses."""

    shape: str
    routers: list[str]
    segments: list[Segment] = field(default_factory=list)
    spare_subnets: list[str] = field(default_factory=list)
    """Subnets from the same address plan that are used nowhere."""

    @property
    def lans(self) -> list[Segment]:
        """The subnets that have hosts."""
        return [segment for segment in self.segments if segment.switched]

    @property
    def inside(self) -> list[Segment]:
        """The site's own subnets with hosts."""
        return [lan for lan in self.lans if lan.name != OUTSIDE]

    @property
    def outside(self) -> Segment | None:
        """The subnet that stands for the Internet, if there is one."""
        return next((lan for lan in self.lans if lan.name == OUTSIDE), None)


def draw_cabling(rng: random.Random, level: int, options: SizeOptions) -> Cabling:
    """Sample a network's cabling. The options fix some sizes, and the level suggests the others."""
    fewest_hosts = (options.subnets or MIN_SUBNETS) * (options.hosts_per_subnet or 1)
    routers = options.routers or min(rng.choice(_USUAL_ROUTERS[level]), options.max_nodes - fewest_hosts)
    shape = rng.choice([name for name, (_, fewest) in _SHAPES.items() if routers >= fewest] or ["single router"])
    cables = _SHAPES[shape][0](routers, rng) if routers > 1 else []
    gateways = _gateways(rng, shape, routers, cables, options)
    room = (options.max_nodes - routers) // len(gateways)
    populations = [options.hosts_per_subnet or min(room, rng.choice(_USUAL_HOSTS)) for _ in gateways]

    cabling = Cabling(shape, [f"r{number}" for number in range(routers)])
    blocks = _address_blocks(rng, len(gateways) + 4)
    lan_length = rng.choice([length for length in (24, 24, 24, 25, 26) if max(populations) < 2 ** (31 - length)])
    transit = f"{rng.choice(['10.255', '100.64', '172.31'])}.{rng.randrange(240)}.0/24"
    interfaces = _interface_names(rng, [*gateways, *itertools.chain(*cables)])
    has_outside = len(gateways) > MIN_SUBNETS and rng.random() < 0.5
    gateway_is_last = rng.random() < 0.3
    host_numbers = itertools.count(1)

    def port(node: str, dev: str, subnet: str, number: int) -> Port:
        """Return a port with the address at place `number` of a subnet, and a random MAC address."""
        return Port(node=node, dev=dev, address=offset(subnet, number), mac=f"02:{rng.randbytes(5).hex(':')}")

    for number, (router, population) in enumerate(zip(gateways, populations, strict=True), start=1):
        is_outside = has_outside and number == len(gateways)
        subnet = rng.choice(_OUTSIDE_SUBNETS) if is_outside else f"{blocks.pop()}/{lan_length}"
        ports = [port(f"r{router}", interfaces[router].pop(), subnet, size(subnet) - 2 if gateway_is_last else 1)]
        for host in sorted(rng.sample(range(2, size(subnet) - 2), population)):
            name = f"h{next(host_numbers)}"
            ports.append(port(name, f"{name}-eth0", subnet, host))
        name = OUTSIDE if is_outside else f"lan{number}"
        cabling.segments.append(Segment(name=name, subnet=subnet, switched=True, ports=tuple(ports)))
    for number, ends in enumerate(cables):
        subnet = f"{offset(transit, 8 * number)}/29"  # With room for a gateway that does not exist.
        ports = [port(f"r{end}", interfaces[end].pop(), subnet, place) for place, end in enumerate(ends, start=1)]
        cabling.segments.append(Segment(name=f"link{number + 1}", subnet=subnet, switched=False, ports=tuple(ports)))
    cabling.spare_subnets = [f"{block}/{lan_length}" for block in blocks]
    return cabling


def _gateways(rng: random.Random, shape: str, routers: int, cables: Cables, options: SizeOptions) -> list[int]:
    """Return the router of each subnet. r0 has the first, and routers at the edge come before those in the core."""
    ends = list(itertools.chain(*cables))
    if shape == "leaf-spine":
        edge = sorted({leaf for leaf, _ in cables})
    else:
        edge = [router for router in range(routers) if router == 0 or shape == "ring" or ends.count(router) == 1]
    room = (options.max_nodes - routers) // (options.hosts_per_subnet or 1)
    subnets = options.subnets or min(room, max(len(edge), rng.choice(_USUAL_SUBNETS)))
    anywhere = edge if shape == "leaf-spine" else range(routers)
    first = [0, *rng.sample(edge[1:], len(edge) - 1)][:subnets]
    rest = [*first[1:], *(rng.choice(anywhere) for _ in range(subnets - len(first)))]
    return [0, *rng.sample(rest, len(rest))]


def _address_blocks(rng: random.Random, count: int) -> list[str]:
    """Return the first addresses of distinct /24 blocks of one private range."""
    site = rng.choice(["192.168", f"172.{rng.randrange(16, 31)}", f"10.{rng.randrange(250)}"])
    return [f"{site}.{block}.0" for block in rng.sample(range(1, 255), count)]


def _interface_names(rng: random.Random, ends: list[int]) -> dict[int, list[str]]:
    """Return each router's interface names, shuffled so that a subnet's place in the brief does not give them away."""
    return {
        router: [f"r{router}-eth{number}" for number in rng.sample(range(1, count + 1), count)]
        for router in sorted(set(ends))
        if (count := ends.count(router))
    }
