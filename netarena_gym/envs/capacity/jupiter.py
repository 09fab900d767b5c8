"""Generating fabrics in the style of Google's Jupiter, with uneven blocks, switches and port speeds."""

import itertools
import random

from netarena_gym.envs.capacity import schema
from netarena_gym.envs.capacity.fabric import Fabric, Node
from netarena_gym.envs.capacity.schema import CONTAINS, GBPS

# The port speeds of each hardware generation. A block is of one generation.
_GENERATIONS = ((10, 25, 40), (25, 40, 50), (25, 50, 100), (40, 100, 200), (100, 200, 400))
_PORTS = {speed: Node((schema.PORT,), speed * GBPS) for speeds in _GENERATIONS for speed in speeds}
_MAX_MEAN_RADIX = 16
_MIN_PORTS = 2


def generate(seed: int, size: int) -> Fabric:
    """Return the random fabric of exactly `size` nodes that `seed` gives."""
    return _Builder(random.Random(seed), size).fabric


class _Builder:
    """Builds one random fabric: first its blocks, then their switches, and then ports until it has `size` nodes."""

    def __init__(self, rng: random.Random, size: int) -> None:
        self._rng = rng
        self.fabric = Fabric({}, {}, {})
        self._speeds: dict[str, tuple[int, ...]] = {}
        # Switches, blocks and the number of blocks grow together, until switches reach their full size.
        radix = next((n for n in range(5, _MAX_MEAN_RADIX) if n**3 >= size), _MAX_MEAN_RADIX)
        self._block_sizes = (max(3, radix // 3), radix - 1)
        blocks = max(5, 2 * size // (sum(self._block_sizes) * (radix + 1) + 6))
        spines = max(1, blocks // 5)
        root = self._add(f"ju{rng.randint(1, 99)}", (schema.JUPITER,))
        for number, count in enumerate(self._split(blocks - spines, 2, min(6, (blocks - spines) // 2)), start=1):
            superblock = self._add(f"{root}.a{number}", (schema.SUPERBLOCK,), root)
            names = [f"{superblock}.m{index + 1}" for index in range(count)]
            self._add_switches(superblock, [self._add(name, (schema.AGG_BLOCK,), superblock) for name in names])
        for number in range(1, spines + 1):
            spine = self._add(f"{root}.s{number}", (schema.SPINE_BLOCK,), root)
            self._add_switches(spine, [spine])
        self._add_ports(size - len(self.fabric.nodes))

    def _split(self, total: int, low: int, high: int) -> list[int]:
        """Return random parts from `low` to `high` that sum to `total`. The last absorbs a remainder below `low`."""
        parts = []
        while total:
            part = self._rng.randint(low, high)
            parts.append(part if total - part >= low else total)
            total -= parts[-1]
        return parts

    def _add(self, name: str, kinds: tuple[str, ...], *parents: str) -> str:
        """Add a node of these MALT entity kinds, which `parents` contain, and return its name.

        Unlike an edit, this does not list the node in `Fabric.touched`.
        """
        self.fabric.nodes[name] = Node(kinds)
        self.fabric.below[name] = {}
        self.fabric.above[name] = dict.fromkeys(parents, CONTAINS)
        for parent in parents:
            self.fabric.below[parent][name] = CONTAINS
        return name

    def _add_switches(self, area: str, blocks: list[str]) -> None:
        """Give `blocks` their switches, one control domain, and racks that cut across them."""
        rng = self._rng
        domain = self._add(f"{area}.dom", (schema.DOMAIN,))
        sizes = [rng.randint(*self._block_sizes) for _ in blocks]
        racks = []
        for number, count in enumerate(self._split(sum(sizes), 2, max(2, min(sum(sizes) // 2, 12))), start=1):
            racks += [self._add(f"{area}.rack{number}", (schema.RACK,))] * count
        rng.shuffle(racks)
        for block, size in zip(blocks, sizes, strict=True):
            generation = rng.choice(_GENERATIONS)
            lower = size if block == area else rng.randint(1, size - 1)  # A spine block has one tier of switches.
            for index in range(size):
                name = f"{block}.s2c{index + 1}" if index < lower else f"{block}.s3c{index - lower + 1}"
                self._add(name, schema.DEVICE, block, racks.pop(), domain)
                self.fabric.below[name][name] = self.fabric.above[name][name] = schema.CONTROLS
                self._speeds[name] = tuple(rng.sample(generation, rng.randint(1, len(generation))))

    def _add_ports(self, total: int) -> None:
        """Share `total` ports out unevenly among the switches."""
        fabric, rng = self.fabric, self._rng
        spare = total - _MIN_PORTS * len(self._speeds)
        shares = [0, *itertools.accumulate(rng.randint(2, 10) for _ in self._speeds)]
        marks = [spare * share // shares[-1] for share in shares]
        no_edges: dict[str, str] = {}
        for (switch, speeds), (start, end) in zip(self._speeds.items(), itertools.pairwise(marks), strict=True):
            names = [f"{switch}.p{index + 1}" for index in range(_MIN_PORTS + end - start)]
            ports = rng.choices([_PORTS[speed] for speed in speeds], k=len(names))
            fabric.nodes.update(zip(names, ports, strict=True))
            fabric.below[switch].update(dict.fromkeys(names, CONTAINS))
            fabric.below.update(dict.fromkeys(names, no_edges))
            fabric.above.update(dict.fromkeys(names, {switch: CONTAINS}))  # noqa: RUF024  Shared until edited.
