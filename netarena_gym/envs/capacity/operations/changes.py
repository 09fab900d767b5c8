"""Changes that a request spells out in full.

The methods are those of `Operation`: `slots()` fills in the request's wording, `apply()` makes the right change,
`answer()` gives the right answer, and `inspection()` and `code()` are the oracle's Python for looking and for doing the
work.
"""

from typing import Self

from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.operations.base import Operation
from netarena_gym.envs.capacity.sampler import Sampler, round_up
from netarena_gym.envs.capacity.schema import AGG_BLOCK, CONTROL_POINT, GROUPINGS, PORT, SPEEDS, SWITCH
from netarena_gym.envs.capacity.words import listed, names, names_code, quoted, rate, rate_code


class NewSwitch(Operation):
    """The base of the kinds that may install a switch. `switch` is a new one if `parents` is not empty."""

    switch: str = ""
    types: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()

    @staticmethod
    def beside(sampler: Sampler, sibling: str) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
        """Return a name, types and parents for a new switch that is like `sibling` and in the same containers."""
        name = sampler.new_name(f"{sampler.block}.s{sampler.rng.randint(2, 3)}c", range(20, 100))
        return name, sampler.fabric.nodes[sibling].kinds, tuple(sampler.fabric.parents(sibling))

    def apply(self, fabric: Fabric) -> None:
        """Add the new switch, if there is one."""
        if self.parents:
            fabric.add_switch(self.switch, self.types, self.parents)

    def _switch_words(self) -> str:
        """Describe the new switch for the request."""
        types, parents = names_code(self.types), names(self.parents)
        return f"a new switch {quoted(self.switch)} of type {types}, contained by {parents}"

    def _switch_code(self) -> str:
        """Return code that adds the new switch, or nothing if there is none."""
        if not self.parents:
            return ""
        loop = 'graph.add_edge(switch, switch, type="RK_CONTROLS")\n' if CONTROL_POINT in self.types else ""
        return f"""\
switch = {quoted(self.switch)}
graph.add_node(switch, name=switch, type={names_code(self.types)})
for parent in {names_code(self.parents)}:
    graph.add_edge(parent, switch, type="RK_CONTAINS")
{loop}"""


class Add(NewSwitch):
    """Add ports to a switch, or a new switch with its ports."""

    kind: str = "add"
    family = "change"
    phrasings = (
        "Add {ports} to {switch}.",
        "Install {ports} in {switch}.",
        "We need {ports} on {switch}. Make it so in the graph.",
    )

    ports: tuple[tuple[str, int], ...]

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick one to three new ports, for an existing switch or for a new one beside it."""
        if (switch := sampler.switch()) is None:
            return None
        name, types, parents = cls.beside(sampler, switch) if sampler.chance(0.4) else (switch, (), ())
        speeds = [sampler.rng.choice(SPEEDS) for _ in range(sampler.rng.randint(1, 3))]
        ports = tuple((sampler.new_name(f"{name}.p", range(40, 100)), speed) for speed in speeds)
        return cls(switch=name, types=types, parents=parents, ports=ports)

    def slots(self) -> dict[str, str]:
        ports = listed(f"{quoted(name)} at {rate(speed)}" for name, speed in self.ports)
        return {
            "ports": f"the new ports {ports}" if len(self.ports) > 1 else f"the new port {ports}",
            "switch": self._switch_words() if self.parents else f"the switch {quoted(self.switch)}",
        }

    def apply(self, fabric: Fabric) -> None:
        super().apply(fabric)
        for name, speed in self.ports:
            fabric.add_port(self.switch, name, speed)

    def code(self) -> str:
        calls = (f"add_port({quoted(self.switch)}, {quoted(name)}, {rate_code(speed)})" for name, speed in self.ports)
        return self._switch_code() + "\n".join(calls)


class Remove(Operation):
    """Remove ports, switches or a block, with all that is under them."""

    kind: str = "remove"
    family = "change"
    phrasings = (
        "Remove {nodes}.",
        "Take {nodes} out of the topology.",
        "We no longer need {nodes}. Do the removal.",
    )

    nodes: tuple[str, ...]

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick up to four nodes that do not overlap, and whose removal empties only racks and domains."""
        fabric = sampler.fabric
        if (switch := sampler.switch()) is None:
            return None
        nodes = [sampler.rng.choice([sampler.rng.choice(fabric.children(switch))] * 2 + [switch] * 2 + [sampler.block])]
        for _ in range(sampler.rng.randint(0, 3)):
            other = sampler.elsewhere()
            if fabric.role(other) == SWITCH and sampler.chance(0.6):
                other = sampler.rng.choice(fabric.children(other))
            if fabric.role(other) in (PORT, SWITCH, AGG_BLOCK):
                nodes.append(other)
        removed = [name for node in nodes for name in (node, *fabric.under(node))]
        gone = set(removed)
        # Racks and domains go when they are emptied. Nothing else may be left empty.
        containers = [
            container for node in nodes for container in fabric.parents(node) if fabric.role(container) not in GROUPINGS
        ]
        if len(gone) < len(removed) or any(gone.issuperset(fabric.children(container)) for container in containers):
            return None
        return cls(nodes=tuple(nodes))

    def slots(self) -> dict[str, str]:
        return {"nodes": names(self.nodes)}

    def apply(self, fabric: Fabric) -> None:
        for node in self.nodes:
            fabric.remove(node)

    def code(self) -> str:
        return "\n".join(f"remove({quoted(node)})" for node in self.nodes)


class Update(Operation):
    """Set the capacity of some ports, or of every port of a switch."""

    kind: str = "update"
    family = "change"
    phrasings = (
        "Set the capacity of {ports} to {speed}.",
        "Change {ports} to run at {speed}.",
        "From now on, {speed} is the speed of {ports}. Update the graph.",
    )

    nodes: tuple[str, ...]
    whole_switch: bool
    speed: int

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick a speed, and either a whole switch or up to three of its ports that have another speed."""
        if (switch := sampler.switch()) is None:
            return None
        whole_switch, speed = sampler.chance(0.35), sampler.rng.choice(SPEEDS)
        others = [port for port in sampler.fabric.children(switch) if sampler.fabric.speed(port) != speed]
        if not (ports := sampler.some(others, 1, 3)):
            return None
        return cls(nodes=(switch,) if whole_switch else tuple(ports), whole_switch=whole_switch, speed=speed)

    def slots(self) -> dict[str, str]:
        ports = f"every port of {names(self.nodes)}" if self.whole_switch else names(self.nodes)
        return {"ports": ports, "speed": rate(self.speed)}

    def apply(self, fabric: Fabric) -> None:
        for port in fabric.children(self.nodes[0]) if self.whole_switch else self.nodes:
            fabric.set_speed(port, self.speed)

    def code(self) -> str:
        ports = f'under({quoted(self.nodes[0])}, "EK_PORT")' if self.whole_switch else names_code(self.nodes)
        return f'for port in {ports}:\n    graph.nodes[port]["physical_capacity_bps"] = {rate_code(self.speed)}'


class Upgrade(Operation):
    """Raise the slow ports of every switch that is below a threshold."""

    kind: str = "upgrade"
    family = "sweep"
    phrasings = (
        "On every switch under {scope} whose capacity is now below {threshold}, raise each port that is slower than "
        "{speed} to {speed}.",
        "Find the switches under {scope} that have less than {threshold} of capacity. Bring all of their ports that "
        "are slower than {speed} up to {speed}.",
        "Upgrade to {speed} every slower port under {scope}, but only on switches whose capacity is below "
        "{threshold} before the upgrade.",
    )

    scope: str
    threshold: int
    speed: int

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick a scope, a capacity threshold and a speed, such that at least two ports need the upgrade."""
        fabric, scope = sampler.fabric, sampler.scope()
        capacities = sorted(map(fabric.capacity, fabric.under(scope, SWITCH)))
        if len(capacities) < 3 or not (speeds := sampler.speeds_above(scope)):
            return None
        typical = capacities[sampler.rng.randrange(1, min(len(capacities) - 1, 40))]
        threshold = round_up(typical * sampler.rng.randint(100, 125) // 100)
        upgrade = cls(scope=scope, threshold=threshold, speed=sampler.rng.choice(speeds))
        return upgrade if len(upgrade._slow_ports(fabric)) > 1 else None

    def slots(self) -> dict[str, str]:
        return {"scope": quoted(self.scope), "threshold": rate(self.threshold), "speed": rate(self.speed)}

    def apply(self, fabric: Fabric) -> None:
        for port in self._slow_ports(fabric):
            fabric.set_speed(port, self.speed)

    def inspection(self) -> str:
        switches = f'under({quoted(self.scope)}, "EK_PACKET_SWITCH")'
        return f'print("switch capacities:", sorted(map(capacity, {switches}))[:50])'

    def code(self) -> str:
        return f"""\
for switch in under({quoted(self.scope)}, "EK_PACKET_SWITCH"):
    if capacity(switch) < {rate_code(self.threshold)}:
        for port in under(switch, "EK_PORT"):
            graph.nodes[port]["physical_capacity_bps"] = max(speed(port), {rate_code(self.speed)})"""

    def _slow_ports(self, fabric: Fabric) -> list[str]:
        """Return the ports to upgrade: those slower than `speed`, on switches whose capacity is below `threshold`."""
        small = [switch for switch in fabric.under(self.scope, SWITCH) if fabric.capacity(switch) < self.threshold]
        return [port for switch in small for port in fabric.children(switch) if fabric.speed(port) < self.speed]
