"""The task generator: it samples a healthy network, and faults whose simulated symptoms suit the level."""

import contextlib
import itertools
import random
from collections.abc import Iterable, Sequence

import networkx as nx

from netarena_gym.envs.dynamic_routing.designs import areas, fabric, systems
from netarena_gym.envs.dynamic_routing.designs.plan import Plan, count_leaves, mesh
from netarena_gym.envs.dynamic_routing.faults import CATALOG, V0_KINDS
from netarena_gym.envs.dynamic_routing.injector import Injector
from netarena_gym.envs.dynamic_routing.options import DynamicRoutingOptions
from netarena_gym.envs.dynamic_routing.simulator.ospf import Ospf, V0Ospf
from netarena_gym.envs.dynamic_routing.statements import AreaNetwork, RouterId, Stub
from netarena_gym.envs.dynamic_routing.symptoms import SimulatedSymptoms
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask, FrrEdit, Shape, edited, protocol_of, structure
from netarena_gym.envs.linux.sampling import DoesNotApplyError, TaskGenerator, draw_kinds

_DESIGNS = {"multi-area OSPF": areas.design, "eBGP fabric": fabric.design, "autonomous systems": systems.design}
# Autonomous systems suit most kinds, and with an equal weight would have most tasks.
_WEIGHTS: dict[Shape, int] = {"multi-area OSPF": 4, "eBGP fabric": 3, "autonomous systems": 2}
_USUAL_ROUTERS = {1: (3, 4, 4, 5, 5, 6), 2: (4, 5, 5, 6, 6, 7), 3: (5, 6, 6, 7, 8)}
_PLACES_FOR_A_FAULT, _PLACES_TO_RANK = 4, 60


class DynamicRoutingGenerator(TaskGenerator[DynamicRoutingTask, DynamicRoutingOptions]):
    """One sampled topology, which is configured by one of the designs and then given faults to make a task."""

    networks_for_one_choice_of_kinds = 30
    placements = 3

    def __init__(self, rng: random.Random, level: int, options: DynamicRoutingOptions) -> None:
        self._rng, self._level = rng, level
        (self._shape,) = rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        routers = options.routers or rng.choice(_USUAL_ROUTERS[level])
        if isinstance(options.topology, tuple):
            self._plan = Plan(rng, options.topology)
        elif self._shape == "eBGP fabric":
            leaves = count_leaves(routers, rng)
            self._plan = Plan(rng, itertools.product(range(leaves), range(leaves, routers)), leaves)
        else:
            self._plan = Plan(rng, mesh(routers, rng))

    @staticmethod
    def choose_kinds(rng: random.Random, level: int, wanted: Sequence[str] | None) -> list[str]:
        """Sample the kinds of fault, usually of one protocol, since only autonomous systems run both."""
        count = rng.choice([2, 3]) if level == 3 else level
        if wanted is None and rng.random() < 0.85:
            family = CATALOG[rng.choice(V0_KINDS)].family
            wanted = [kind for kind in V0_KINDS if CATALOG[kind].family == family]
        return draw_kinds(rng, count, wanted, dict.fromkeys(V0_KINDS, 1))

    def structure(self, kinds: Sequence[str]) -> object:
        """Return the outline that decides the task's split: its design, its kinds, and its links and hosts."""
        return structure(self._shape, self._plan.outline(), kinds)

    def task(self, kinds: Sequence[str]) -> DynamicRoutingTask:
        """Configure the network and inject one fault of each kind, or raise `DoesNotApplyError` if they do not fit."""
        absent = {"multi-area OSPF": "bgp", "eBGP fabric": "ospf"}.get(self._shape)
        if any(CATALOG[kind].family == absent for kind in kinds):
            raise DoesNotApplyError
        plan = self._plan
        _DESIGNS[self._shape](plan)
        self._healthy = edited(plan.items, ())
        for kind in kinds:  # Give up early if a kind has no place here, since simulating costs more.
            self._inject(kind)
        self._symptoms = SimulatedSymptoms(plan.wiring, protocol_of(self._shape), self._healthy, V0Ospf)
        for _ in range(self.placements):
            with contextlib.suppress(DoesNotApplyError):
                return self._to_task(self._place_faults(kinds))
        raise DoesNotApplyError

    def _place_faults(self, kinds: Sequence[str]) -> list[FrrEdit]:
        """Try once to place a fault of each kind, so that each has symptoms and together they suit the level."""
        faults: list[FrrEdit] = []
        for kind in kinds:
            candidates = self._candidates(kind, faults)
            fitting = (new for new in candidates if not any(_interfere(new, old) for old in faults))
            if (fault := next((new for new in fitting if self._symptoms.differ([new], [])), None)) is None:
                raise DoesNotApplyError
            faults.append(fault)
        if not self._suit_the_level(faults) or self._lack_real_symptoms(faults):
            raise DoesNotApplyError
        return faults

    def _candidates(self, kind: str, placed: Sequence[FrrEdit]) -> Iterable[FrrEdit]:
        """Return the few faults of this kind that are tried, one after another, beside those already placed."""
        return (self._inject(kind) for _ in range(_PLACES_FOR_A_FAULT))

    def _suit_the_level(self, faults: list[FrrEdit]) -> bool:
        """Return whether the symptoms of some faults, together and apart, make a fair task of this level."""
        failing = self._symptoms.failing
        without_each = [[other for other in faults if other is not fault] for fault in faults]
        if self._level == 3:  # One fault is hidden by the others.
            is_spread = len({fault.node for fault in faults}) > 1
            suits = is_spread and not all(self._symptoms.differ(faults, others) for others in without_each)
        else:
            suits = all(failing(faults) - failing(others) for others in without_each)
        return suits and self._symptoms.can_be_traced(faults) and self._symptoms.are_deterministic(faults)

    def _lack_real_symptoms(self, faults: list[FrrEdit]) -> bool:
        """Return whether the faults can be traced only by symptoms that `V0Ospf` predicts and FRR does not show."""
        if not any(isinstance(item, AreaNetwork) for fault in faults for item in fault.added):
            return False
        real = SimulatedSymptoms(self._plan.wiring, protocol_of(self._shape), self._healthy, Ospf)
        return not real.can_be_traced(faults)

    def _inject(self, kind: str) -> FrrEdit:
        """Return a fault of this kind at a random place in the healthy network."""
        injector = Injector(self._rng, self._plan.wiring, self._healthy)
        CATALOG[kind]().inject(injector)
        return injector.edit(kind)

    def _to_task(self, faults: list[FrrEdit]) -> DynamicRoutingTask:
        """Return the task of this network with these faults, and draw its probe's seed."""
        plan = self._plan
        return DynamicRoutingTask(
            level=self._level,
            kinds=tuple(fault.kind for fault in faults),
            shape=self._shape,
            segments=tuple(plan.segments),
            healthy={name: tuple(items) for name, items in plan.items.items()},
            transit=tuple(plan.transit),
            faults=tuple(faults),
            probe_seed=self._rng.getrandbits(63),
        )


class LargeNetworkGenerator(DynamicRoutingGenerator):
    """The generator for a user's network of more routers than a generated one has.

    Two faults at random places of such a network hardly ever hide one another, so at level 3 they are put close
    together. Its healthy routes also cost more to simulate, so each configuration is given more tries.
    """

    networks_for_one_choice_of_kinds = 4
    placements = 8

    def _candidates(self, kind: str, placed: Sequence[FrrEdit]) -> Iterable[FrrEdit]:
        """Return some faults of this kind. At level 3 they are the nearest of many to the first fault's router."""
        if self._level < 3 or not placed:
            return super()._candidates(kind, placed)
        hops = nx.single_source_shortest_path_length(self._plan.graph, placed[0].node)
        drawn = dict.fromkeys(self._inject(kind) for _ in range(_PLACES_TO_RANK))
        apart = (new for new in drawn if not any(_interfere(new, old) for old in placed))
        # On the first fault's own router comes after next to it, since the faults must not all be on one.
        return sorted(apart, key=lambda new: hops[new.node] or 1.5)[:_PLACES_FOR_A_FAULT]


def _interfere(one: FrrEdit, other: FrrEdit) -> bool:
    """Return whether two faults edit the same thing, or spoil each other's reference routers.

    A fault's reference routers (`witnesses`) are those whose configuration shows the agent what is right.
    """
    if one.node == other.node:
        return bool(set(one.witnesses) & set(other.witnesses) or _subjects(one) & _subjects(other))
    hides_reference = [one.node in other.witnesses, other.node in one.witnesses]
    return all(hides_reference) or (any(hides_reference) and one.kind == other.kind)


def _subjects(edit: FrrEdit) -> set[object]:
    """Return what a fault edits: the interfaces, addresses, prefixes, lists and route maps that its items name."""
    changed = (*edit.added, *edit.removed)
    fields = ("dev", "address", "name", "prefix", "route_map")
    names = {value for item in changed for field, value in item if field in fields}
    return names | {item.type for item in changed if isinstance(item, RouterId | Stub)}  # These concern a whole router.
