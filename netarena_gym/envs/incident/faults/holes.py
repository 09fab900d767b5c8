"""Ways to let traffic through that the policy denies. Each leaves rules of the sorts that healthy sites have."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from netarena_gym.envs.incident.config.firewall import FilterRule
from netarena_gym.envs.incident.faults.base import Scene
from netarena_gym.envs.incident.faults.places import is_stopped, rules
from netarena_gym.envs.incident.intents import within
from netarena_gym.envs.incident.site.aggregation import (
    Widening,
    area_of,
    crosses_the_cores,
    drop_on,
    is_denied,
    routers_elsewhere,
    widenings,
)
from netarena_gym.envs.incident.site.plan import Exclusion, Lan, PlacedRule, SitePlan
from netarena_gym.envs.incident.task import RepairPhase

_CHANCE_OF_A_LOST_EXCLUSION = 0.25
_Choice = Callable[[Lan, Lan], object]
"""Says whether an intruder and a target will do."""


def open_hole(scene: Scene, where: _Choice) -> tuple[Lan, Lan]:
    """Let one subnet use a service in another, by a lost exclusion or one that misses, and return the two."""
    plan = scene.plan
    lost = [each for each in sole_exclusions(scene) if len(each.drops) == 1 and where(*ends_of(plan, each))]
    if lost and scene.rng.random() < _CHANCE_OF_A_LOST_EXCLUSION:
        exclusion = scene.pick(lost)
        lose_exclusion(scene, exclusion, next(iter(exclusion.drops)))
        return ends_of(plan, exclusion)
    return widen(scene, where, with_near_miss=True)


def widen(scene: Scene, where: _Choice = lambda *_: True, with_near_miss: bool = False) -> tuple[Lan, Lan]:
    """Shorten one of a rule's sources, and return the subnet that it now admits with the one that it guards.

    The rule may stay if an exclusion is added, since nobody could tell this from the loss of one. A near miss is a
    harmless rule that looks like that exclusion.
    """
    plan = scene.plan
    found = [e for p in rules(plan, "clause") for e in widenings(plan, p) if where(e.intruder, plan.lans[p.guards])]
    scene.rng.shuffle(found)
    widening = scene.first(each for each in found if gets_in(scene, each.intruder, each.placed))
    placed = widening.placed
    misses = scene.pick([*_near_misses(scene, widening)] or [{}]) if with_near_miss else {}
    fields: dict[str, Any] = {"may_stay": True, "also": tuple((node, "filter") for node in misses)}
    scene.inject(placed.node, "filter", wrong=[widening.wide], right=[placed.rule], phase=RepairPhase.CLOSE, **fields)
    for node, drop in misses.items():
        plan.add(node, drop)
    return widening.intruder, plan.lans[placed.guards]


def _near_misses(scene: Scene, widening: Widening) -> Iterator[dict[str, FilterRule]]:
    """Yield ways to drop what a widened rule admits, each by node, that leave some of that traffic alone."""
    plan, (placed, _, intruder) = scene.plan, widening
    target, area = plan.lans[placed.guards], area_of(plan, placed)[0]
    on_cores = {core: drop_on(plan, core, intruder, area, placed.rule) for core in plan.cores}
    if not crosses_the_cores(intruder, target):
        yield from [on_cores] * (intruder.gateway.node not in plan.cores and not intruder.branch)
        return
    others = routers_elsewhere(plan, intruder)
    if others and intruder.gateway.node not in plan.cores:
        router = scene.pick(others)
        yield {core: e.but(incoming=(plan.link_towards(core, router).end(core).dev,)) for core, e in on_cores.items()}
    if placed.rule.ports[1:]:  # The first port is the one that is known to get in.
        yield {core: each.but(ports=placed.rule.ports[1:]) for core, each in on_cores.items()}
    if not placed.rule.destinations:
        beside = [lan.subnet for lan in plan.lans_of(placed.node) if lan not in (target, intruder)]
        for subnet in [each for each in beside if is_denied(plan, intruder.subnet, [each], placed.rule)][:1]:
            yield {core: each.but(destinations=(subnet,)) for core, each in on_cores.items()}


def lose_exclusion(
    scene: Scene, exclusion: Exclusion, node: str, drill: str | None = None, useless: Sequence[FilterRule] = ()
) -> None:
    """Record that a node lacks its part of an exclusion, or has useless rules for it. The wide rule is as guilty."""
    fields: dict[str, Any] = {"may_stay": True, "also": ((exclusion.placed.node, "filter"),), "drill": drill}
    scene.inject(node, "filter", wrong=useless, right=exclusion.drops[node], phase=RepairPhase.CLOSE, **fields)


def sole_exclusions(scene: Scene) -> list[Exclusion]:
    """Return the exclusions that alone keep their subnet out."""
    return [
        each
        for each in scene.plan.exclusions
        if gets_in(scene, each.intruder, each.placed, [rule for own in each.drops.values() for rule in own])
    ]


def ends_of(plan: SitePlan, exclusion: Exclusion) -> tuple[Lan, Lan]:
    """Return the subnet that an exclusion keeps out, and the one that it protects."""
    return exclusion.intruder, plan.lans[exclusion.placed.guards]


def gets_in(scene: Scene, intruder: Lan, placed: PlacedRule, without: Sequence[FilterRule] = ()) -> bool:
    """Return whether a subnet's first host would reach a host behind a rule that admitted it, `without` some drops."""
    plan, rule = scene.plan, placed.rule
    hosts = (plan.nodes[name] for name in plan.lans[placed.guards].hosts)
    source = plan.nodes[intruder.hosts[0]].address
    return all(placed.rule not in fault.removed for fault in scene.faults) and any(
        not is_stopped(plan, source, host, str(rule.protocol), rule.ports[0][0], without)
        for host in hosts
        if any(within(host.address, each) for each in area_of(plan, placed))
    )
