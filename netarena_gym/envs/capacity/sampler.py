"""The random choices of nodes, speeds and names from which operations are sampled."""

import random
from collections.abc import Sequence
from typing import TypeVar

from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.schema import JUPITER, PORT, SPEEDS, SUPERBLOCK, SWITCH

T = TypeVar("T")


class Sampler:
    """Makes the random choices for one request.

    Choices stay near one random switch, the anchor, so that a question tends to depend on the changes made before it.
    `block` is the anchor's block. `fabric` is replaced as the request's changes are made, so the anchor and its block
    may be gone from it.
    """

    def __init__(self, rng: random.Random, fabric: Fabric) -> None:
        self.rng, self.fabric = rng, fabric
        self._switches = fabric.members(SWITCH)
        self._anchor = rng.choice(self._switches)
        self.block = fabric.block_of(self._anchor)
        self._around = [self._anchor, *fabric.over(self._anchor)]
        self._new_names: set[str] = set()

    def some(self, items: Sequence[T], low: int, high: int) -> list[T]:
        """Return from `low` to `high` distinct items at random, or all of them if there are too few."""
        return self.rng.sample(items, min(len(items), self.rng.randint(low, high)))

    def chance(self, probability: float) -> bool:
        """Return True with this probability."""
        return self.rng.random() < probability

    def switch(self) -> str | None:
        """Return the anchor or, now and then, any switch of its block. Return None if the block has been removed."""
        if self.block not in self.fabric.nodes:
            return None
        if self._anchor in self.fabric.nodes and self.chance(0.7):
            return self._anchor
        return self.rng.choice(self.fabric.children(self.block))

    def scope(self, whole_fabric: bool = True) -> str:
        """Return the anchor or one of its ancestors. Without `whole_fabric`, the root is avoided if possible."""
        scopes = [name for name in self._around if name in self.fabric.nodes]
        return self.rng.choice([name for name in scopes if whole_fabric or self.fabric.role(name) != JUPITER] or scopes)

    def area(self) -> str:
        """Return a node that holds whole blocks: the superblock above the anchor, or the root of the fabric."""
        return self.rng.choice(self.fabric.over(self.block, SUPERBLOCK, JUPITER))

    def elsewhere(self) -> str:
        """Return a switch from anywhere in the fabric, or one of its ancestors other than the root."""
        if (switch := self.rng.choice(self._switches)) not in self.fabric.nodes:
            return self.scope()
        return self.rng.choice([switch, switch, *self.containers(switch)])

    def containers(self, name: str) -> list[str]:
        """Return the ancestors of `name`, other than the root of the fabric."""
        return [container for container in self.fabric.over(name) if self.fabric.role(container) != JUPITER]

    def speeds_above(self, scope: str) -> list[int]:
        """Return up to three standard speeds, the next above that of the median port under `scope`."""
        speeds = sorted(map(self.fabric.speed, self.fabric.under(scope, PORT)))
        return [speed for speed in SPEEDS if speed > speeds[len(speeds) // 2]][:3] if speeds else []

    def new_name(self, stem: str, numbers: range) -> str:
        """Reserve and return an unused name. Its number is random, so as not to tell how many such nodes there are."""
        name = f"{stem}{self.rng.choice(numbers)}"
        while name in self.fabric.nodes or name in self._new_names:
            name += str(self.rng.randrange(10))
        self._new_names.add(name)
        return name


def round_up(capacity: int) -> int:
    """Round a capacity up to two significant digits, which makes it a figure that a person might ask for."""
    unit: int = 10 ** max(0, len(str(capacity)) - 2)
    return -(-capacity // unit) * unit
