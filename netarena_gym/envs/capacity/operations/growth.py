"""Plans that add ports. Many plans are right, so each is graded on its constraints and its optimum.

The methods are those of `Operation`: `slots()` fills in the request's wording, `apply()` makes the right change,
`answer()` gives the right answer, and `inspection()` and `code()` are the oracle's Python for looking and for doing the
work.
"""

from collections.abc import Collection
from typing import Self

from netarena_gym.envs.capacity.fabric import Fabric, FabricChange
from netarena_gym.envs.capacity.operations.base import FabricStates, Operation
from netarena_gym.envs.capacity.operations.optima import fewest_to_reach, fewest_to_sum_to
from netarena_gym.envs.capacity.sampler import Sampler, round_up
from netarena_gym.envs.capacity.schema import BLOCKS, PORT, SPEEDS
from netarena_gym.envs.capacity.words import counted, listed, quoted, rate, rate_code

_MAX_NEW_PORTS = 400
_MAX_SLOTS = 32


class Provision(Operation):
    """Bring every block under a threshold up to a capacity, with the fewest new ports."""

    kind: str = "provision"
    family = "plan"
    phrasings = (
        "Bring every block under {area} whose capacity is below {threshold} up to at least {goal}, with the fewest "
        "new ports. {limits}",
        "Some blocks under {area} have less than {threshold} of capacity. Add as few ports as possible so that each "
        "of them reaches {goal} or more. {limits}",
        "Each block under {area} must end with at least {goal} if it now has less than {threshold}. Use no more new "
        "ports than that needs. {limits}",
    )

    area: str
    threshold: int
    """The capacity below which a block must grow. It and `goal` are in bits per second."""
    goal: int
    free_slots: int
    """How many new ports each switch has room for."""

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick an area, a threshold and a goal, with just enough free slots to reach the goal, or a few more."""
        fabric, area = sampler.fabric, sampler.area()
        capacities = sorted(map(fabric.capacity, fabric.under(area, *BLOCKS)))
        if len(capacities) < 2:
            return None
        highest = capacities[sampler.rng.randrange(min(len(capacities) - 1, 5))]
        threshold = round_up(highest * sampler.rng.randint(101, 115) // 100)
        goal = round_up(threshold * sampler.rng.randint(100, 130) // 100)
        plan = cls(area=area, threshold=threshold, goal=goal, free_slots=1)
        # Just enough slots, or a few more, so that filling the fastest switch alone is seldom enough.
        gains = {block: sum(plan._slot_speeds(fabric, block)) for block in plan._low_blocks(fabric)}
        needs = [-((fabric.capacity(block) - goal) // gain) for block, gain in gains.items() if gain]
        if not all(gains.values()) or not 0 < max(needs, default=0) <= _MAX_SLOTS:
            return None
        plan = plan.model_copy(update={"free_slots": max(needs) + sampler.rng.randint(0, 2)})
        return plan if 1 < plan._fewest_ports(fabric) <= _MAX_NEW_PORTS else None

    def slots(self) -> dict[str, str]:
        limits = (
            f"A switch can take at most {counted(self.free_slots, 'new port')}, none faster than the fastest port "
            "that it has now."
        )
        return {"area": quoted(self.area), "threshold": rate(self.threshold), "goal": rate(self.goal), "limits": limits}

    def unrequested(self, changes: list[FabricChange], states: FabricStates) -> list[FabricChange]:
        """Return `changes` without the ports that were added to blocks below the threshold."""
        return _all_but_new_ports(changes, states, self._low_blocks(states.start))

    def is_met(self, states: FabricStates) -> bool:
        """Return whether each low block reaches the goal, within the limits and with the fewest new ports."""
        start, _, now = states
        low = self._low_blocks(start)
        added = _new_ports(states, low)
        return (
            all(now.capacity(block) >= self.goal for block in low)
            and all(len(ports) <= self.free_slots for ports in added.values())
            and all(now.speed(port) <= _fastest(start, switch) for switch, ports in added.items() for port in ports)
            and sum(map(len, added.values())) == self._fewest_ports(start)
        )

    def inspection(self) -> str:
        return f"""\
blocks = under({quoted(self.area)}, "EK_AGG_BLOCK") + under({quoted(self.area)}, "EK_SPINEBLOCK")
print("smallest blocks:", sorted((capacity(block), block) for block in blocks)[:10])"""

    def code(self) -> str:
        return f"""\
for block in under({quoted(self.area)}, "EK_AGG_BLOCK") + under({quoted(self.area)}, "EK_SPINEBLOCK"):
    total = capacity(block)
    if total >= {rate_code(self.threshold)}:
        continue
    # Filling the fastest slots first needs the fewest ports.
    fastest = {{switch: max(map(speed, under(switch, "EK_PORT"))) for switch in under(block, "EK_PACKET_SWITCH")}}
    for switch in sorted(fastest, key=fastest.get, reverse=True):
        for _ in range({self.free_slots}):
            if total < {rate_code(self.goal)}:
                add_port(switch, free_name(switch), fastest[switch])
                total += fastest[switch]"""

    def _low_blocks(self, fabric: Fabric) -> list[str]:
        """Return the blocks under `area` whose capacity is below `threshold`."""
        return [block for block in fabric.under(self.area, *BLOCKS) if fabric.capacity(block) < self.threshold]

    def _slot_speeds(self, fabric: Fabric, block: str) -> list[int]:
        """Return the top speed, in bits per second, of each new port that the switches of a block have room for."""
        return [_fastest(fabric, switch) for switch in fabric.children(block)] * self.free_slots

    def _fewest_ports(self, fabric: Fabric) -> int:
        """Return the optimum: the fewest new ports that bring every low block up to `goal`."""
        return sum(
            fewest_to_reach(self._slot_speeds(fabric, block), self.goal - fabric.capacity(block))
            for block in self._low_blocks(fabric)
        )


class TopUp(Operation):
    """Bring a block to an exact capacity with the fewest ports of given speeds."""

    kind: str = "top_up"
    family = "plan"
    phrasings = (
        "Add the fewest ports that bring the capacity of {block} to exactly {goal}. New ports come at {speeds}, and "
        "may go on any of its switches.",
        "We can buy ports at {speeds}. Put as few as possible on the switches of {block}, so that it ends with "
        "exactly {goal}.",
        "The block {block} must have exactly {goal} of capacity, no more and no less. Get there by adding the "
        "smallest number of ports to its switches, each at {speeds}.",
    )

    block: str
    goal: int
    speeds: tuple[int, ...]

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick port speeds and a goal for which always taking the fastest port that fits is not optimal."""
        speeds = sorted(sampler.some(SPEEDS, 3, 4))
        missing = sum(sampler.rng.choice(speeds) for _ in range(sampler.rng.randint(4, 14)))
        rest, greedy = missing, 0
        for speed in reversed(speeds):
            taken, rest = divmod(rest, speed)
            greedy += taken
        if not rest and greedy == fewest_to_sum_to(speeds, missing):
            return None  # The greedy plan, which always takes the fastest port that fits, must not be optimal.
        return cls(block=sampler.block, goal=sampler.fabric.capacity(sampler.block) + missing, speeds=tuple(speeds))

    def slots(self) -> dict[str, str]:
        return {"block": quoted(self.block), "goal": rate(self.goal), "speeds": listed(map(rate, self.speeds), "or")}

    def unrequested(self, changes: list[FabricChange], states: FabricStates) -> list[FabricChange]:
        """Return `changes` without the ports that were added to the block."""
        return _all_but_new_ports(changes, states, [self.block])

    def is_met(self, states: FabricStates) -> bool:
        """Return whether the new ports have allowed speeds, add exactly what was missing, and are the fewest."""
        speeds = [states.now.speed(port) for ports in _new_ports(states, [self.block]).values() for port in ports]
        missing = self.goal - states.start.capacity(self.block)
        return (
            sum(speeds) == missing
            and set(speeds) <= set(self.speeds)
            and len(speeds) == fewest_to_sum_to(self.speeds, missing)
        )

    def code(self) -> str:
        return f"""\
missing = {rate_code(self.goal)} - capacity({quoted(self.block)})
# Breadth first: the first way found to reach a total uses the fewest ports.
ways = {{0: []}}
totals = [0]
for total in totals:
    for option in [{", ".join(map(rate_code, self.speeds))}]:
        if total + option <= missing and total + option not in ways:
            ways[total + option] = ways[total] + [option]
            totals.append(total + option)
switches = under({quoted(self.block)}, "EK_PACKET_SWITCH")
for number, option in enumerate(ways[missing]):
    switch = switches[number % len(switches)]
    add_port(switch, free_name(switch), option)"""


def _fastest(fabric: Fabric, switch: str) -> int:
    """Return the speed of a switch's fastest port."""
    return max(map(fabric.speed, fabric.children(switch)))


def _new_ports(states: FabricStates, blocks: Collection[str]) -> dict[str, list[str]]:
    """Return the ports that the agent has added, for each remaining switch that `blocks` had at the start."""
    start, _, now = states
    switches = [switch for block in blocks for switch in start.children(block) if switch in now.nodes]
    return {
        switch: [name for name in now.children(switch) if name not in start.nodes and now.role(name) == PORT]
        for switch in switches
    }


def _all_but_new_ports(
    changes: list[FabricChange], states: FabricStates, blocks: Collection[str]
) -> list[FabricChange]:
    """Return `changes` without those that add a port to a switch of `blocks`."""
    edges = [(port, switch) for switch, ports in _new_ports(states, blocks).items() for port in ports]
    wanted = {FabricChange("added", port) for port, _ in edges} | {FabricChange("linked", *edge) for edge in edges}
    return [change for change in changes if change not in wanted]
