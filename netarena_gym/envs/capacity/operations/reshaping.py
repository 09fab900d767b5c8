"""Plans that remove, upgrade or move what is there. Each is graded on its constraints and its optimum.

The methods are those of `Operation`: `slots()` fills in the request's wording, `apply()` makes the right change,
`answer()` gives the right answer, and `inspection()` and `code()` are the oracle's Python for looking and for doing the
work.
"""

from collections.abc import Iterator
from typing import Self

from netarena_gym.envs.capacity.fabric import Fabric, FabricChange
from netarena_gym.envs.capacity.operations.base import FabricStates, Operation
from netarena_gym.envs.capacity.operations.changes import NewSwitch
from netarena_gym.envs.capacity.operations.optima import fewest_moves, fewest_to_reach
from netarena_gym.envs.capacity.sampler import Sampler
from netarena_gym.envs.capacity.schema import PORT, SWITCH
from netarena_gym.envs.capacity.words import quoted, rate, rate_code

_MAX_SPARE_PORTS = 400


class Decommission(Operation):
    """Remove a switch while its block keeps its capacity, upgrading the fewest ports."""

    kind: str = "decommission"
    family = "plan"
    phrasings = (
        "Decommission the switch {switch}: remove it, and make up for it by raising the capacity of as few other "
        "ports of its block as possible, each to at most {ceiling}. {rule}",
        "The switch {switch} has reached the end of its life. Remove it, and compensate by upgrading the fewest "
        "remaining ports of its block. No port can be upgraded past {ceiling}. {rule}",
        "Ports can be made faster, up to {ceiling} each. Speed up the smallest number of ports on the other switches "
        "of its block that lets us remove {switch}, and remove it. {rule}",
    )

    switch: str
    ceiling: int

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick a switch, and a top speed at which the block's other ports can make up for it."""
        fabric, switch = sampler.fabric, sampler.switch()
        if switch is None or not (speeds := sampler.speeds_above(sampler.block)):
            return None
        plan = cls(switch=switch, ceiling=sampler.rng.choice(speeds))
        return plan if sum(plan._gains(fabric)) >= fabric.capacity(switch) else None

    def slots(self) -> dict[str, str]:
        rule = "Safety: the block must have at least its present capacity at the end of every step."
        return {"switch": quoted(self.switch), "ceiling": rate(self.ceiling), "rule": rule}

    def apply(self, fabric: Fabric) -> None:
        fabric.remove(self.switch)

    def unrequested(self, changes: list[FabricChange], states: FabricStates) -> list[FabricChange]:
        """Return `changes` without the changes of speed on the block's other ports."""
        ports = set(self._other_ports(states.start))
        return [change for change in changes if change.verb != "resized" or change.node not in ports]

    def violations(self, states: FabricStates) -> Iterator[str]:
        """Yield a sentence if the block has less capacity than at the start."""
        block = states.start.block_of(self.switch)
        if block not in states.now.nodes or states.now.capacity(block) < states.start.capacity(block):
            yield f"the block {block} has less capacity than it had at the start"

    def is_met(self, states: FabricStates) -> bool:
        """Return whether the fewest ports were changed, each to a higher speed within the ceiling."""
        start, _, now = states
        changed = [port for port in self._other_ports(start) if now.speed(port) != start.speed(port)]
        fewest = fewest_to_reach(self._gains(start), start.capacity(self.switch))
        return len(changed) == fewest and all(start.speed(port) < now.speed(port) <= self.ceiling for port in changed)

    def code(self) -> str:
        return f"""\
switch = {quoted(self.switch)}
[block] = over(switch, "EK_AGG_BLOCK") + over(switch, "EK_SPINEBLOCK")
missing = capacity(switch)
remove(switch)
# The slowest ports gain the most from an upgrade.
for port in sorted(under(block, "EK_PORT"), key=speed):
    if missing > 0:
        missing -= {rate_code(self.ceiling)} - speed(port)
        graph.nodes[port]["physical_capacity_bps"] = {rate_code(self.ceiling)}"""

    def _other_ports(self, fabric: Fabric) -> list[str]:
        """Return the ports of the other switches in the block."""
        switches = fabric.children(fabric.block_of(self.switch))
        return [port for switch in switches if switch != self.switch for port in fabric.children(switch)]

    def _gains(self, fabric: Fabric) -> list[int]:
        """Return the capacity that each of the other ports would gain from an upgrade to `ceiling`."""
        return [max(0, self.ceiling - fabric.speed(port)) for port in self._other_ports(fabric)]


class Prune(Operation):
    """Remove as many ports as possible while every switch keeps a share of its capacity."""

    kind: str = "prune"
    family = "plan"
    phrasings = (
        "Remove as many ports as possible from the switches under {scope}, while each switch keeps at least {share} "
        "of the capacity that it has now.",
        "We need spare ports. Take the largest possible number out of the switches under {scope}, without leaving "
        "any switch with less than {share} of its present capacity.",
        "Each switch under {scope} needs only {share} of its present capacity. Free up the most ports that this "
        "allows, by removing them.",
    )

    scope: str
    percent: int

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick a scope and a share of capacity that leave at least two ports to remove."""
        fabric, plan = sampler.fabric, cls(scope=sampler.scope(), percent=sampler.rng.randrange(50, 95, 5))
        if not 2 <= len(switches := fabric.under(plan.scope, SWITCH)) <= 100:
            return None
        spare = sum(len(fabric.children(switch)) - plan._fewest_kept(fabric, switch) for switch in switches)
        return plan if 1 < spare <= _MAX_SPARE_PORTS else None

    def slots(self) -> dict[str, str]:
        return {"scope": quoted(self.scope), "share": f"{self.percent}%"}

    def unrequested(self, changes: list[FabricChange], states: FabricStates) -> list[FabricChange]:
        """Return `changes` without the removal of ports under the scope."""
        gone = {port for port in states.start.under(self.scope, PORT) if port not in states.now.nodes}
        return [change for change in changes if change.node not in gone]

    def is_met(self, states: FabricStates) -> bool:
        """Return whether each switch keeps its share of capacity, with the fewest ports."""
        start, _, now = states
        return all(
            now.capacity(switch) >= self._needed(start, switch)
            and len(now.children(switch)) == self._fewest_kept(start, switch)
            for switch in start.under(self.scope, SWITCH)
        )

    def code(self) -> str:
        return f"""\
for switch in under({quoted(self.scope)}, "EK_PACKET_SWITCH"):
    before = left = capacity(switch)
    # The slowest ports cost the least, so the most of them can go.
    for port in sorted(under(switch, "EK_PORT"), key=speed):
        if 100 * (left - speed(port)) >= {self.percent} * before:
            left -= speed(port)
            graph.remove_node(port)"""

    def _needed(self, fabric: Fabric, switch: str) -> int:
        """Return the least capacity that a switch must keep."""
        return -(-fabric.capacity(switch) * self.percent // 100)

    def _fewest_kept(self, fabric: Fabric, switch: str) -> int:
        """Return the optimum: the fewest ports that give a switch the capacity that it must keep."""
        return fewest_to_reach(map(fabric.speed, fabric.children(switch)), self._needed(fabric, switch))


class Rebalance(NewSwitch):
    """Even out the ports over a block's switches, perhaps with a new one, in the fewest moves."""

    kind: str = "rebalance"
    family = "plan"
    phrasings = (
        "{install}Rebalance {block}: move the fewest ports between its switches so that their port counts differ by "
        "at most one. {moves}",
        "{install}No switch of {block} may have two or more ports more than another. Get there by moving as few "
        "ports as possible within the block. {moves}",
        "{install}Spread the ports of {block} over its switches as evenly as their number allows, with the smallest "
        "number of moves. {moves}",
    )

    block: str

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick a block, and perhaps a new switch for it, such that at least two ports must move."""
        plan = cls(block=sampler.block)
        if (sibling := sampler.switch()) and sampler.chance(0.4):
            switch, types, parents = cls.beside(sampler, sibling)
            plan = cls(block=sampler.block, switch=switch, types=types, parents=parents)
        counts = plan._counts(sampler.fabric) + ([0] if plan.parents else [])
        return plan if sum(counts) >= len(counts) and fewest_moves(counts) > 1 else None

    def slots(self) -> dict[str, str]:
        return {
            "install": f"Add {self._switch_words()}, which gets its ports from the others. " if self.parents else "",
            "block": quoted(self.block),
            "moves": "A moved port keeps its name and attributes; only the switch that contains it changes.",
        }

    def unrequested(self, changes: list[FabricChange], states: FabricStates) -> list[FabricChange]:
        """Return `changes` without the moves of ports between the block's switches."""
        switches = set(states.staged.children(self.block))
        ports = {port for port in states.staged.under(self.block, PORT) if port in states.now.nodes}
        moves = ("linked", "unlinked")
        return [c for c in changes if not (c.verb in moves and c.parent in switches and c.node in ports)]

    def is_met(self, states: FabricStates) -> bool:
        """Return whether the port counts differ by at most one, after the fewest moves."""
        _, staged, now = states
        counts = self._counts(now)
        moved = sum(staged.above[port] != now.above[port] for port in staged.under(self.block, PORT))
        return max(counts) - min(counts) <= 1 and moved == fewest_moves(self._counts(staged))

    def inspection(self) -> str:
        return f"""\
for switch in under({quoted(self.block)}, "EK_PACKET_SWITCH"):
    print(switch, len(under(switch, "EK_PORT")), "ports")"""

    def code(self) -> str:
        return f"""{self._switch_code()}\
ports = {{switch: under(switch, "EK_PORT") for switch in under({quoted(self.block)}, "EK_PACKET_SWITCH")}}
while True:
    fullest = max(ports, key=lambda switch: len(ports[switch]))
    emptiest = min(ports, key=lambda switch: len(ports[switch]))
    if len(ports[fullest]) - len(ports[emptiest]) <= 1:
        break
    port = ports[fullest].pop()
    ports[emptiest].append(port)
    graph.remove_edge(fullest, port)
    graph.add_edge(emptiest, port, type="RK_CONTAINS")"""

    def _counts(self, fabric: Fabric) -> list[int]:
        """Return the number of ports on each switch of the block."""
        return [len(fabric.children(switch)) for switch in fabric.children(self.block)]
