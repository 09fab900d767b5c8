"""Requests that many plans meet. Each is graded on its constraints and its optimum, never against one plan."""

import bisect
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Self

from netarena_gym.envs.capacity.fabric import Change, Fabric
from netarena_gym.envs.capacity.operations.base import Operation, Scene
from netarena_gym.envs.capacity.operations.changes import NewSwitch
from netarena_gym.envs.capacity.schema import BLOCKS, GROUPINGS, PORT, SPEEDS, SWITCH
from netarena_gym.envs.capacity.site import Site, round_up
from netarena_gym.envs.capacity.words import counted, listed, quoted, rate, rate_code

_MOST_CHANGED_PORTS = 400


class Provision(Operation):
    kind: str = "provision"
    family = "plan"
    summary = "Bring every block under a threshold up to a capacity, with the fewest new ports"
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
    goal: int
    free_slots: int

    @classmethod
    def sample(cls, site: Site) -> Self | None:
        fabric, area = site.fabric, site.area()
        capacities = sorted(map(fabric.capacity, site.blocks(area)))
        if len(capacities) < 2:
            return None
        highest = capacities[site.rng.randrange(min(len(capacities) - 1, 5))]
        threshold = round_up(highest * site.rng.randint(101, 115) // 100)
        goal = round_up(threshold * site.rng.randint(100, 130) // 100)
        plan = cls(area=area, threshold=threshold, goal=goal, free_slots=1)
        # Just enough slots, or a few more, so that the fastest switch alone seldom does.
        needs = [-((fabric.capacity(block) - goal) // sum(plan._slots(fabric, block))) for block in plan._low(fabric)]
        if not 0 < max(needs, default=0) <= 32:
            return None
        plan = plan.model_copy(update={"free_slots": max(needs) + site.rng.randint(0, 2)})
        return plan if 1 < plan._fewest_ports(fabric) <= _MOST_CHANGED_PORTS else None

    def slots(self) -> dict[str, str]:
        limits = (
            f"A switch can take at most {counted(self.free_slots, 'new port')}, none faster than the fastest port "
            "that it has now."
        )
        return {"area": quoted(self.area), "threshold": rate(self.threshold), "goal": rate(self.goal), "limits": limits}

    def strays(self, changes: list[Change], scene: Scene) -> list[Change]:
        return _all_but_new_ports(changes, scene, self._low(scene.start))

    def is_met(self, scene: Scene) -> bool:
        start, _, now = scene
        low = self._low(start)
        added = _new_ports(scene, low)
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

    def _low(self, fabric: Fabric) -> list[str]:
        return [block for block in fabric.under(self.area, *BLOCKS) if fabric.capacity(block) < self.threshold]

    def _slots(self, fabric: Fabric, block: str) -> list[int]:
        return [_fastest(fabric, switch) for switch in fabric.children(block)] * self.free_slots or [1]

    def _fewest_ports(self, fabric: Fabric) -> int:
        return sum(
            _fewest(self._slots(fabric, block), self.goal - fabric.capacity(block)) for block in self._low(fabric)
        )


class TopUp(Operation):
    kind: str = "top_up"
    family = "plan"
    summary = "Bring a block to an exact capacity with the fewest ports of given speeds"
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
    def sample(cls, site: Site) -> Self | None:
        speeds = sorted(site.some(SPEEDS, 3, 4))
        missing = sum(site.rng.choice(speeds) for _ in range(site.rng.randint(4, 14)))
        rest, greedy = missing, 0
        for speed in reversed(speeds):
            taken, rest = divmod(rest, speed)
            greedy += taken
        if not rest and greedy == _fewest_summing_to(speeds, missing):
            return None  # Taking the fastest port that fits must not be enough.
        return cls(block=site.block, goal=site.fabric.capacity(site.block) + missing, speeds=tuple(speeds))

    def slots(self) -> dict[str, str]:
        return {"block": quoted(self.block), "goal": rate(self.goal), "speeds": listed(map(rate, self.speeds), "or")}

    def strays(self, changes: list[Change], scene: Scene) -> list[Change]:
        return _all_but_new_ports(changes, scene, [self.block])

    def is_met(self, scene: Scene) -> bool:
        speeds = [scene.now.speed(port) for ports in _new_ports(scene, [self.block]).values() for port in ports]
        missing = self.goal - scene.start.capacity(self.block)
        return (
            sum(speeds) == missing
            and set(speeds) <= set(self.speeds)
            and len(speeds) == _fewest_summing_to(self.speeds, missing)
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


class Decommission(Operation):
    kind: str = "decommission"
    family = "plan"
    summary = "Remove a switch while its block keeps its capacity, upgrading the fewest ports"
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
    def sample(cls, site: Site) -> Self | None:
        fabric, switch = site.fabric, site.switch()
        if switch is None or not (speeds := site.speeds_above(site.block)):
            return None
        holders = [holder for holder in fabric.parents(switch) if fabric.role(holder) not in GROUPINGS]
        plan = cls(switch=switch, ceiling=site.rng.choice(speeds))
        if len(fabric.children(holders[0])) < 2 or sum(plan._gains(fabric)) < fabric.capacity(switch):
            return None
        return plan

    def slots(self) -> dict[str, str]:
        rule = "Safety: the block must have at least its present capacity at the end of every step."
        return {"switch": quoted(self.switch), "ceiling": rate(self.ceiling), "rule": rule}

    def apply(self, fabric: Fabric) -> None:
        fabric.remove(self.switch)

    def strays(self, changes: list[Change], scene: Scene) -> list[Change]:
        ports = set(self._other_ports(scene.start))
        return [change for change in changes if change.verb != "resized" or change.node not in ports]

    def dangers(self, scene: Scene) -> Iterator[str]:
        block = scene.start.block_of(self.switch)
        if block not in scene.now.nodes or scene.now.capacity(block) < scene.start.capacity(block):
            yield f"the block {block} has less capacity than it had at the start"

    def is_met(self, scene: Scene) -> bool:
        start, _, now = scene
        changed = [port for port in self._other_ports(start) if now.speed(port) != start.speed(port)]
        fewest = _fewest(self._gains(start), start.capacity(self.switch))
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
        switches = fabric.children(fabric.block_of(self.switch))
        return [port for switch in switches if switch != self.switch for port in fabric.children(switch)]

    def _gains(self, fabric: Fabric) -> list[int]:
        return [max(0, self.ceiling - fabric.speed(port)) for port in self._other_ports(fabric)]


class Prune(Operation):
    kind: str = "prune"
    family = "plan"
    summary = "Remove as many ports as possible while every switch keeps a share of its capacity"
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
    def sample(cls, site: Site) -> Self | None:
        plan = cls(scope=site.scope(), percent=site.rng.randrange(50, 95, 5))
        switches = site.fabric.under(plan.scope, SWITCH)
        if not 2 <= len(switches) <= 100:
            return None
        spare = sum(len(site.fabric.children(switch)) - plan._fewest_kept(site.fabric, switch) for switch in switches)
        return plan if 1 < spare <= _MOST_CHANGED_PORTS else None

    def slots(self) -> dict[str, str]:
        return {"scope": quoted(self.scope), "share": f"{self.percent}%"}

    def strays(self, changes: list[Change], scene: Scene) -> list[Change]:
        gone = {port for port in scene.start.under(self.scope, PORT) if port not in scene.now.nodes}
        return [change for change in changes if change.node not in gone]

    def is_met(self, scene: Scene) -> bool:
        start, _, now = scene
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
        return -(-fabric.capacity(switch) * self.percent // 100)

    def _fewest_kept(self, fabric: Fabric, switch: str) -> int:
        return _fewest(map(fabric.speed, fabric.children(switch)), self._needed(fabric, switch))


class Rebalance(NewSwitch):
    kind: str = "rebalance"
    family = "plan"
    summary = "Even out the ports over a block's switches, perhaps with a new one, in the fewest moves"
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
    def sample(cls, site: Site) -> Self | None:
        plan = cls(block=site.block)
        if (sibling := site.switch()) and site.chance(0.4):
            switch, types, parents = cls.beside(site, sibling)
            plan = cls(block=site.block, switch=switch, types=types, parents=parents)
        counts = plan._counts(site.fabric) + [0] * bool(plan.parents)
        return plan if sum(counts) >= len(counts) and _fewest_moves(counts) > 1 else None

    def slots(self) -> dict[str, str]:
        return {
            "install": f"Add {self._switch_words()}, which gets its ports from the others. " if self.parents else "",
            "block": quoted(self.block),
            "moves": "A moved port keeps its name and attributes; only the switch that contains it changes.",
        }

    def strays(self, changes: list[Change], scene: Scene) -> list[Change]:
        switches = set(scene.staged.children(self.block))
        ports = {port for port in scene.staged.under(self.block, PORT) if port in scene.now.nodes}
        moves = ("linked", "unlinked")
        return [c for c in changes if not (c.verb in moves and c.parent in switches and c.node in ports)]

    def is_met(self, scene: Scene) -> bool:
        _, staged, now = scene
        counts = self._counts(now)
        moved = sum(staged.above[port] != now.above[port] for port in staged.under(self.block, PORT))
        return max(counts) - min(counts) <= 1 and moved == _fewest_moves(self._counts(staged))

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
        return [len(fabric.children(switch)) for switch in fabric.children(self.block)]


def _fastest(fabric: Fabric, switch: str) -> int:
    return max(map(fabric.speed, fabric.children(switch)))


def _fewest(amounts: Iterable[int], needed: int) -> int:
    """How many of `amounts` it takes to reach `needed`."""
    return bisect.bisect_left([0, *itertools.accumulate(sorted(amounts, reverse=True))], needed)


def _fewest_summing_to(speeds: Sequence[int], total: int) -> float:
    """With each speed as often as wanted; infinite if there is no way."""
    unit = math.gcd(total, *speeds)
    steps = [speed // unit for speed in speeds]
    fewest = [0.0]
    for amount in range(1, total // unit + 1):
        fewest.append(1 + min([fewest[amount - step] for step in steps if step <= amount], default=math.inf))
    return fewest[-1]


def _fewest_moves(counts: list[int]) -> int:
    """The fullest switches keep the odd ports."""
    share, odd = divmod(sum(counts), len(counts))
    return sum(max(0, count - share - (rank < odd)) for rank, count in enumerate(sorted(counts, reverse=True)))


def _new_ports(scene: Scene, blocks: Collection[str]) -> dict[str, list[str]]:
    """For each of the switches that `blocks` had at the start."""
    start, _, now = scene
    switches = [switch for block in blocks for switch in start.children(block) if switch in now.nodes]
    return {
        switch: [name for name in now.children(switch) if name not in start.nodes and now.role(name) == PORT]
        for switch in switches
    }


def _all_but_new_ports(changes: list[Change], scene: Scene, blocks: Collection[str]) -> list[Change]:
    wanted = set()
    for switch, ports in _new_ports(scene, blocks).items():
        wanted |= {change for port in ports for change in (Change("added", port), Change("linked", port, switch))}
    return [change for change in changes if change not in wanted]
