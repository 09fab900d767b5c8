"""A routing task: a healthy network, what it is meant to do, and the edits that break it."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import Field, model_validator

from netarena_gym.envs.linux.faults import Edit, Stage
from netarena_gym.envs.linux.intents import Directory, Intent
from netarena_gym.envs.linux.options import MAX_NODES
from netarena_gym.envs.linux.task import LinuxTask, structure
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.settings import Configuration, Route, Setting
from netarena_gym.netmodel.simulator import NodeState, Simulator
from netarena_gym.netmodel.topology import Name


class RoutingEdit(Edit[Setting]):
    """A fault in one node's kernel settings."""

    def interferes_with(self, other: "RoutingEdit") -> bool:
        """Return whether repairing one of two faults could disturb the other, or fix it by accident."""
        return self.node == other.node and bool(
            self._touched() & other._touched()
            or _chains(self.removed) & _chains(other.added)  # A rule that is put back may land ahead of the other.
            or _chains(other.removed) & _chains(self.added)
        )

    def _touched(self) -> set[str]:
        """Return labels for what the fault's settings affect, such as interfaces and prefixes."""
        return {thing for setting in (*self.added, *self.removed) for thing in setting.touches()}


def _chains(settings: Iterable[Setting]) -> set[str]:
    """Return the iptables chains that the rules among `settings` are in."""
    return {rule.chain for rule in settings if isinstance(rule, FirewallRule) and not rule.nft_table}


def edited(healthy: Configuration, stages: Iterable[tuple[RoutingEdit, Stage]]) -> Configuration:
    """Return the settings of the nodes that differ from `healthy`, with each fault at its stage of repair."""
    changed: dict[str, tuple[Setting, ...]] = {}
    for edit, stage in stages:
        if stage is not Stage.REPAIRED:
            settings = edit.applied_to(changed.get(edit.node, healthy[edit.node]), stage)
            changed[edit.node] = settings if stage is Stage.PRESENT else without_stranded_routes(settings)
    return changed


def without_stranded_routes(settings: tuple[Setting, ...]) -> tuple[Setting, ...]:
    """Return the settings without the routes that the kernel drops when their interface is down or has no address."""
    state = NodeState(settings)
    return tuple(setting for setting in settings if not isinstance(setting, Route) or state.can_hold(setting))


class RoutingTask(LinuxTask):
    """A healthy network with its intents, the faults that break it, and the nodes that are read-only."""

    healthy: dict[Name, tuple[Setting, ...]] = Field(max_length=MAX_NODES)
    intents: tuple[Intent, ...]
    faults: tuple[RoutingEdit, ...] = Field(min_length=1, max_length=3)
    look_only: tuple[Name, ...]
    probe_seed: int

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        """Refuse a task that names a node or subnet which its cabling lacks."""
        cabled = {port.node for segment in self.segments for port in segment.ports}
        lans = {segment.name for segment in self.segments if segment.switched}
        unknown = (
            (cabled ^ set(self.healthy))
            | ({fault.node for fault in self.faults} - cabled)
            | ({lan for intent in self.intents for lan in intent.sources} - lans)
            | ({intent.target for intent in self.intents} - lans - cabled)
        )
        if unknown:
            raise ValueError(f"{min(unknown)!r} is not in both the cabling and the configuration")
        return self

    @property
    def nodes(self) -> list[str]:
        """The names of all routers and hosts."""
        return list(self.healthy)

    def flows(self) -> list[Flow]:
        """Return the traffic that must work, and the traffic that must be blocked."""
        return list(Directory(self.segments).flows(self.intents))

    def broken(self) -> Configuration:
        """Return the configuration that an episode starts with."""
        return {**self.healthy, **edited(self.healthy, ((fault, Stage.PRESENT) for fault in self.faults))}

    def simulate(self, stages: Mapping[int, Stage]) -> Simulator:
        """Return a simulator of the network with the faults, by index, at these stages of repair.

        A fault that `stages` leaves out is repaired.
        """
        changes = edited(self.healthy, ((self.faults[number], stage) for number, stage in sorted(stages.items())))
        return Simulator(self.segments, {**self.healthy, **changes})

    def structure(self) -> object:
        """Return the outline of the task that decides its split."""
        return structure(self.segments, self.healthy, self.kinds)
