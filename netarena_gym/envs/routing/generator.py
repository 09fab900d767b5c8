"""Generating routing tasks: a healthy network, then faults that the simulator says break a flow."""

import functools
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.intents import Directory, flow
from netarena_gym.envs.linux.sampling import DoesNotApplyError, StaticNetworkGenerator, draw_kinds
from netarena_gym.envs.linux.task import structure
from netarena_gym.envs.routing.faults import CATALOG, TRAFFIC, V0_KINDS
from netarena_gym.envs.routing.site import Site
from netarena_gym.envs.routing.task import RoutingEdit, RoutingTask, edited
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.settings import Configuration
from netarena_gym.netmodel.simulator import Simulator
from netarena_gym.netmodel.topology import Port

_PLACES_TRIED = 12
_SOURCES_COMPARED = 10


class _Injection(NamedTuple):
    """The result of placing a fault: its edit, and a flow that it breaks."""

    edit: RoutingEdit
    target_flow: Flow
    """A flow that this fault alone breaks."""


class RoutingGenerator(StaticNetworkGenerator[RoutingTask]):
    """A candidate network, into which a task's faults are injected."""

    @functools.cached_property
    def configuration(self) -> Configuration:
        """Each node's healthy settings."""
        return self.plan.configuration()

    @functools.cached_property
    def directory(self) -> Directory:
        """The index of the network's subnets and hosts."""
        return Directory(self.plan.cabling.segments)

    @functools.cached_property
    def healthy(self) -> Simulator:
        """A simulator of the network without faults."""
        return Simulator(self.plan.cabling.segments, self.configuration)

    @staticmethod
    def choose_kinds(rng: random.Random, level: int, wanted: Sequence[str] | None) -> list[str]:
        """Sample one kind at level 1, two at level 2, and two or three at level 3."""
        return draw_kinds(rng, rng.choice((2, 3)) if level == 3 else level, wanted, V0_KINDS)

    def structure(self, kinds: Sequence[str]) -> object:
        """Return the outline that decides the task's split: its kinds, and each node's cables and chains."""
        return structure(self.plan.cabling.segments, self.plan.added, kinds)

    def task(self, kinds: Sequence[str]) -> RoutingTask:
        """Inject one fault of each kind and return the task, or raise `DoesNotApplyError` if they do not fit."""
        if self.level == 3 and len(self.plan.cabling.routers) < 2:
            raise DoesNotApplyError
        injections: list[_Injection] = []
        for kind in kinds:
            injections.append(self._place(kind, injections))
        faults = tuple(injection.edit for injection in injections)
        return RoutingTask(
            level=self.level,
            kinds=tuple(kinds),
            shape=self.plan.cabling.shape,
            segments=tuple(self.plan.cabling.segments),
            healthy=dict(self.configuration),
            intents=tuple(self.plan.intents),
            faults=faults,
            look_only=self.look_only({fault.node for fault in faults}),
            probe_seed=self.rng.getrandbits(53),
        )

    def _place(self, kind: str, earlier: list[_Injection]) -> _Injection:
        """Inject a fault that suits the earlier ones. At level 3 the second hides the first, or is hidden by it."""
        stacked = self.level == 3 and len(earlier) == 1
        for _ in range(_PLACES_TRIED):
            try:
                new = self._inject(kind, earlier[0].target_flow if stacked else None)
            except DoesNotApplyError:
                continue
            if any(old.edit.interferes_with(new.edit) for old in earlier):
                continue
            if stacked:
                if self._hides(earlier[0], new) or self._hides(new, earlier[0]):
                    return new
            elif self._independent([*earlier, new]):
                return new
        raise DoesNotApplyError

    def _inject(self, kind: str, near: Flow | None) -> _Injection:
        """Inject one fault along a random flow, and check that it breaks that flow."""
        target_flow = self._choose_flow(kind, near)
        site = Site(self.plan, self.healthy, target_flow)
        CATALOG[kind]().inject(site)
        edit = site.edit(kind)
        if self._simulator_with(edit).holds(target_flow):
            raise DoesNotApplyError
        return _Injection(edit, target_flow)

    def _choose_flow(self, kind: str, near: Flow | None) -> Flow:
        """Pick a flow between two subnets that suits the kind and, if one is to be `near`, shares an end with it."""
        suitable = list(filter(TRAFFIC[CATALOG[kind].traffic], self.plan.intents))
        ends = {near.source, near.target} if near else set()
        best: tuple[int, Flow] | None = None
        for intent in self.rng.sample(suitable, min(len(suitable), _PLACES_TRIED)):
            source, target = (
                self.rng.choice([port for port in ports if port.node in ends] or ports)
                for ports in self.directory.ends(intent)
            )
            home = self.directory.lan_of[source.node]
            if self.directory.lan_of.get(target.node, home) is not home:
                shared = len(ends & {source.node, target.node})
                if best is None or shared > best[0]:
                    best = shared, flow(intent, source, target)
                if shared == len(ends):
                    break
        if best is None:
            raise DoesNotApplyError
        return best[1]

    def _independent(self, injections: list[_Injection]) -> bool:
        """Return whether the last fault is independent of the others.

        It is if the others leave its flow working, it still breaks that flow beside them, and it neither breaks nor
        mends their flows.
        """
        *others, last = injections
        if not others:
            return True
        everything = self._simulator_with(*(injection.edit for injection in injections))
        without_last = self._simulator_with(*(injection.edit for injection in others))
        return (
            without_last.holds(last.target_flow)
            and not everything.holds(last.target_flow)
            and all(self._simulator_with(last.edit).holds(other.target_flow) for other in others)
            and all(everything.holds(other.target_flow) == without_last.holds(other.target_flow) for other in others)
        )

    def _hides(self, cover: _Injection, hidden: _Injection) -> bool:
        """Return whether the fault `hidden` adds no symptom to those of `cover`."""
        both, alone = self._simulator_with(cover.edit, hidden.edit), self._simulator_with(cover.edit)
        flows = itertools.chain([hidden.target_flow], self._typical_flows(cover.target_flow, hidden.target_flow))
        return not both.holds(cover.target_flow) and all(both.holds(flow) or not alone.holds(flow) for flow in flows)

    def _typical_flows(self, *target_flows: Flow) -> Iterator[Flow]:
        """Yield a sample of the flows: those between the ends of `target_flows` and one other host of each subnet."""
        special = {node for target_flow in target_flows for node in (target_flow.source, target_flow.target)}
        for intent in self.rng.sample(self.plan.intents, len(self.plan.intents)):
            sources, targets = (self._representative_ports(ports, special) for ports in self.directory.ends(intent))
            sources = sources if len(sources) <= _SOURCES_COMPARED else self.rng.sample(sources, _SOURCES_COMPARED)
            yield from (flow(intent, source, target) for source in sources for target in targets if source != target)

    def _representative_ports(self, ports: Sequence[Port], special: set[str]) -> list[Port]:
        """Return the `special` ones of these ports, and one other for each subnet."""
        home = self.directory.lan_of
        ordinary = {
            home[port.node].name if port.node in home else "": port for port in ports if port.node not in special
        }
        return [*(port for port in ports if port.node in special), *ordinary.values()]

    def _simulator_with(self, *edits: RoutingEdit) -> Simulator:
        """Return a simulator of the network with these faults in it."""
        return self.healthy.changed(edited(self.configuration, zip(edits, itertools.repeat(Stage.PRESENT))))
