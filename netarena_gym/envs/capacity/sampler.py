"""The part of a fabric that one request is about, with the draws that operations make there."""

import random
from collections.abc import Sequence
from typing import TypeVar

from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.schema import BLOCKS, JUPITER, PORT, SPEEDS, SUPERBLOCK, SWITCH

T = TypeVar("T")


class Sampler:
    """Draws stay around one switch, so that a question tends to feel the changes made before it.

    `fabric` is replaced as the request's changes are made, so the switch and its block may be gone.
    """

    def __init__(self, rng: random.Random, fabric: Fabric) -> None:
        self.rng, self.fabric = rng, fabric
        self._switches = fabric.members(SWITCH)
        self._anchor = rng.choice(self._switches)
        self.block = fabric.block_of(self._anchor)
        self._around = [self._anchor, *fabric.over(self._anchor)]
        self._new_names: set[str] = set()

    def some(self, items: Sequence[T], least: int, most: int) -> list[T]:
        return self.rng.sample(items, min(len(items), self.rng.randint(least, most)))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def switch(self) -> str | None:
        """The sampler's switch, or now and then another of its block."""
        if self.block not in self.fabric.nodes:
            return None
        if self._anchor in self.fabric.nodes and self.chance(0.7):
            return self._anchor
        return self.rng.choice(self.fabric.children(self.block))

    def scope(self, whole_fabric: bool = True) -> str:
        """The sampler's switch, or anything that it lies under."""
        scopes = [name for name in self._around if name in self.fabric.nodes]
        return self.rng.choice([name for name in scopes if whole_fabric or self.fabric.role(name) != JUPITER] or scopes)

    def area(self) -> str:
        """Something that holds whole blocks: the sampler's superblock or fabric."""
        return self.rng.choice(self.fabric.over(self.block, SUPERBLOCK, JUPITER))

    def elsewhere(self) -> str:
        """Any switch of the fabric, or anything but the whole fabric that it lies under."""
        if (switch := self.rng.choice(self._switches)) not in self.fabric.nodes:
            return self.scope()
        return self.rng.choice([switch, switch, *self.containers(switch)])

    def containers(self, name: str) -> list[str]:
        """All that `name` lies under, short of the whole fabric."""
        return [container for container in self.fabric.over(name) if self.fabric.role(container) != JUPITER]

    def blocks(self, area: str) -> list[str]:
        return self.fabric.under(area, *BLOCKS)

    def speeds_above(self, scope: str) -> list[int]:
        """The next few standard speeds past the median port under `scope`."""
        speeds = sorted(map(self.fabric.speed, self.fabric.under(scope, PORT)))
        return [speed for speed in SPEEDS if speed > speeds[len(speeds) // 2]][:3] if speeds else []

    def new_name(self, stem: str, numbers: range) -> str:
        """A free name. Its number is random, so that it does not tell how many the fabric has."""
        name = f"{stem}{self.rng.choice(numbers)}"
        while name in self.fabric.nodes or name in self._new_names:
            name += str(self.rng.randrange(10))
        self._new_names.add(name)
        return name


def round_up(capacity: int) -> int:
    """To a figure that a person might ask for: two significant digits."""
    unit: int = 10 ** max(0, len(str(capacity)) - 2)
    return -(-capacity // unit) * unit
