"""A network that is being designed: its cables, its addresses, and its routers' configurations so far."""

import itertools
import random
from collections.abc import Iterable, Mapping, Sequence

import networkx as nx

from netarena_gym.envs.dynamic_routing.statements import Item, Loopback, Slot, slot
from netarena_gym.envs.dynamic_routing.wiring import End, Wiring
from netarena_gym.envs.linux.cabling import ring, tree
from netarena_gym.netmodel.addresses import offset
from netarena_gym.netmodel.topology import Port, Segment

_LAN_SHARE, _SECOND_LAN_SHARE = 0.7, 0.2
_MAX_SPINES = 4


def mesh(routers: int, rng: random.Random) -> list[tuple[int, int]]:
    """Return the links of a random ring or tree, with a few more added."""
    links = set(rng.choice([ring, tree, _long_tree, _long_tree])(routers, rng))
    others = [pair for pair in itertools.combinations(range(routers), 2) if pair not in links]
    return sorted([*links, *rng.sample(others, min(len(others), rng.randint(0, 1 + routers // 4)))])


def _long_tree(routers: int, rng: random.Random) -> list[tuple[int, int]]:
    """Return the links of a deep random tree, in which each router hangs from one of the three before it."""
    return [(rng.randrange(max(0, child - 3), child), child) for child in range(1, routers)]


def count_leaves(routers: int, rng: random.Random) -> int:
    """Sample how many of a fabric's routers are leaves. The rest are spines."""
    return routers - rng.randint(min(2, routers - 2), min(_MAX_SPINES, routers // 2))


class Plan:
    """A network under construction, which a design fills in.

    Hosts are placed on creation, because the task's split depends on them. Addresses are assigned by `cable()`.

    Args:
        rng: The source of every random choice.
        links: The links, as pairs of the routers' numbers.
        leaves: In a leaf-spine fabric, how many routers, from the first, have hosts. The others have none.

    Attributes:
        items: Each router's configuration so far.
        transit: The pairs of a provider's AS and its customer's.
        private: The subnets that their routers do not advertise.
    """

    wiring: Wiring

    def __init__(self, rng: random.Random, links: Iterable[tuple[int, int]], leaves: int | None = None) -> None:
        """Name the routers and place the hosts."""
        self.rng, self.leaves = rng, leaves
        links = list(links)
        self.routers = [f"r{number}" for number in range(1 + max(map(max, links)))]
        self.graph = nx.Graph()
        self.graph.add_nodes_from(self.routers)
        self.graph.add_edges_from((f"r{one}", f"r{other}") for one, other in links)
        homes = self.routers[:leaves]
        if leaves is None:
            sure = {"r0", rng.choice(homes[1:]), *(name for name in homes if self.graph.degree[name] == 1)}
            homes = [name for name in homes if name in sure or rng.random() < _LAN_SHARE]
        lans = (name for name in homes for _ in range(2 if rng.random() < _SECOND_LAN_SHARE else 1))
        self._populations = [(name, rng.choice([1, 1, 2])) for name in lans]
        self.segments: list[Segment] = []
        self.items: dict[str, list[Item]] = {name: [] for name in self.routers}
        self._slots: dict[tuple[str, Slot], list[Item]] = {}
        self.loopbacks: dict[str, str] = {}
        self.transit: list[tuple[int, int]] = []
        self.private: list[Segment] = []

    def outline(self) -> list[list[int]]:
        """Return, for each router, its number of links and then the number of hosts on each of its subnets."""
        outline = {name: [len(self.graph[name])] for name in self.routers}
        for home, hosts in self._populations:
            outline[home].append(hosts)
        return list(outline.values())

    def cable(self, sites: Mapping[str, str]) -> None:
        """Create the subnets, links and loopbacks. `sites` gives the /16 from which each router's subnets are taken."""
        rng = self.rng
        devs = {name: rng.sample(range(1, count + 1), count) for name, count in self._interface_counts().items()}
        hosts = itertools.count(1)

        def port(node: str, subnet: str, place: int) -> Port:
            """Return a port on a node's next free interface, which it uses up, with an address and a random MAC."""
            dev = f"{node}-eth{devs[node].pop() if node in devs else 0}"
            return Port(node=node, dev=dev, address=offset(subnet, place), mac=f"02:{rng.randbytes(5).hex(':')}")

        blocks = rng.sample(range(1, 240), len(self._populations))
        for number, ((home, population), block) in enumerate(zip(self._populations, blocks, strict=True), start=1):
            subnet = f"{offset(sites[home], 256 * block)}/24"
            places = sorted(rng.sample(range(2, 255), population))
            ports = [port(home, subnet, 1), *(port(f"h{next(hosts)}", subnet, place) for place in places)]
            self.segments.append(Segment(name=f"lan{number}", subnet=subnet, switched=True, ports=tuple(ports)))
        cables = f"100.{rng.randrange(64, 128)}.{rng.randrange(240)}.0"
        spare = 128 if len(self.graph.edges) <= 128 else 512
        for number, (ends, block) in enumerate(zip(self.graph.edges, rng.sample(range(spare), spare), strict=False), 1):
            subnet = f"{offset(cables, 8 * block)}/29"
            ports = [port(end, subnet, place) for end, place in zip(ends, rng.sample(range(1, 7), 2), strict=True)]
            self.segments.append(Segment(name=f"link{number}", subnet=subnet, switched=False, ports=tuple(ports)))
        base = f"172.{rng.randrange(16, 32)}.{rng.randrange(256)}.0"
        for name, place in zip(self.routers, rng.sample(range(1, 255), len(self.routers)), strict=True):
            self.loopbacks[name] = offset(base, place)
            self.add(name, Loopback(address=self.loopbacks[name]))
        self.wiring = Wiring(self.segments)
        seconds = [lans[1] for lans in self.wiring.lans_of.values() if len(lans) > 1]
        self.private = [lan for lan in seconds if rng.random() < 0.6]

    def sites(self, count: int) -> list[str]:
        """Return distinct random /16 blocks."""
        return [f"10.{number}.0.0/16" for number in self.rng.sample(range(1, 255), count)]

    def add(self, router: str, *items: Item) -> None:
        """Add items to a router's configuration, unless it has them already."""
        for item in items:
            if item not in (alike := self._slots.setdefault((router, slot(item)), [])):
                alike.append(item)
                self.items[router].append(item)

    def links(self) -> list[tuple[End, End]]:
        """Return the two ends of each link."""
        ends = {(end.router, end.peer): end for end in self.wiring.all_ends()}
        return [(ends[one, other], ends[other, one]) for one, other in self.graph.edges]

    def public_lans(self, router: str) -> list[Segment]:
        """Return the subnets that a router advertises."""
        return [lan for lan in self.wiring.lans_of[router] if lan not in self.private]

    def grow(self, seeds: Sequence[str], growth_weights: Sequence[float], size: int) -> dict[str, int]:
        """Grow a connected region from each of the routers `seeds`, until the regions together have `size` routers.

        Returns:
            Each of those routers, with the index of its seed. A region with a greater weight grows faster.
        """
        region = {name: number for number, name in enumerate(seeds)}
        while len(region) < size:
            edges = [(name, peer) for name in region for peer in self.graph[name] if peer not in region]
            ((name, peer),) = self.rng.choices(edges, [growth_weights[region[name]] for name, _ in edges])
            region[peer] = region[name]
        return region

    def _interface_counts(self) -> dict[str, int]:
        """Return how many interfaces each router has: one for each link and each LAN."""
        return {name: links + len(lans) for name, (links, *lans) in zip(self.routers, self.outline(), strict=True)}
