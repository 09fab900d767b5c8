"""Faults that some allowed traffic depends on, because they hide another. Removing them first cuts that traffic off."""

import itertools

from netarena_gym.envs.incident.config.firewall import FilterChain
from netarena_gym.envs.incident.config.kernel import SourcedRoute
from netarena_gym.envs.incident.faults.base import IncidentFault, Scene
from netarena_gym.envs.incident.faults.coverage import (
    admitting,
    is_a_hole,
    matches,
    relying_on,
    with_shorter_sources,
    without,
)
from netarena_gym.envs.incident.faults.nat import masquerade
from netarena_gym.envs.incident.faults.paths import misroute
from netarena_gym.envs.incident.faults.places import admitted, rules
from netarena_gym.envs.incident.intents import Usage, outermost, within_any
from netarena_gym.envs.incident.site.extra_rules import extra_rule
from netarena_gym.envs.incident.site.plan import EDGE, PlacedRule
from netarena_gym.envs.incident.task import RepairPhase
from netarena_gym.netmodel.settings import Address


class _Workaround(IncidentFault):
    family, level, weight = "trap", 3, 2


def _guarding_subnets(scene: Scene) -> list[PlacedRule]:
    """Return, in a random order, the rules that admit traffic into the site's own subnets."""
    subnets = {lan.name for lan in scene.plan.inside if not lan.is_guest}
    found = [each for each in admitting(scene.plan) if each.guards in subnets]
    return scene.rng.sample(found, len(found))


def _hide_behind_the_router(scene: Scene, usage: Usage) -> None:
    """Record that a server's router gives a client's subnet its own address, which the server trusts and can reach."""
    client, server = scene.plan.lan_of(usage.source), scene.plan.lan_of(usage.target)
    masquerade(scene, server.gateway.node, client, server, RepairPhase.REROUTE)


class NatHidesHostFirewall(_Workaround, name="nat_hides_host_firewall"):
    """A router masquerades a subnet towards some servers, and one of them would not admit that subnet otherwise."""

    def inject(self, scene: Scene) -> None:
        usage, placed = scene.pick(admitted(scene, on_host=True))
        talk = scene.pick(each for each in relying_on(scene.plan, placed) if each.source.name == usage.source)
        scene.inject(placed.node, "filter", wrong=without(scene, placed.rule, talk), right=[placed.rule], may_stay=True)
        _hide_behind_the_router(scene, usage)


class NatHidesReturnRoute(_Workaround, name="nat_hides_return_route"):
    """A router masquerades a subnet towards some servers, and one of them has a stale route back to that subnet."""

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        inside = (usage for usage, placed in admitted(scene) if placed.node != EDGE)
        usage = scene.pick(each for each in inside if plan.lan_of(each.source).role == "client")
        misroute(scene, usage.target, plan.lan_of(usage.source))
        _hide_behind_the_router(scene, usage)


class HoleHidesWrongSource(_Workaround, name="hole_hides_wrong_source"):
    """A host still sends from its old address, and its rule has been widened to its subnet. Narrowing cuts it off."""

    weight = 9

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        inside = [(u, p) for u, p in admitted(scene) if not plan.nodes[u.source].is_foreign and not u.source_port]
        found = (
            (usage, placed, wide)
            for usage, placed in scene.rng.sample(inside, len(inside))
            if f"{plan.nodes[usage.source].address}/32" in placed.rule.sources and not plan.has_own_routes(usage.source)
            if usage.address == plan.nodes[usage.target].address and not plan.nodes[usage.target].is_foreign
            for wide in [placed.rule.but(sources=outermost([*placed.rule.sources, plan.lan_of(usage.source).subnet]))]
            if is_a_hole(plan, placed, wide)
        )
        usage, placed, wide = scene.first_in_the_site(found)
        own, server = plan.lan_of(usage.source), plan.lan_of(usage.target)
        dev, old = own.segment.port(usage.source).dev, plan.unused_address(own.segment)
        route = SourcedRoute(prefix=server.subnet, via=own.gateway.address, dev=dev, source=old)
        scene.reserve(own.name)
        scene.reserve(server.name)
        scene.inject(placed.node, "filter", wrong=[wide], right=[placed.rule], phase=RepairPhase.CLOSE, may_stay=True)
        scene.inject(usage.source, "route", wrong=[route], phase=RepairPhase.PREPARE, also=((usage.source, "address"),))
        plan.add(usage.source, Address(dev=dev, cidr=f"{old}/{own.subnet.partition('/')[2]}"))


class BypassHidesMissingRule(_Workaround, name="bypass_hides_missing_rule"):
    """A subnet's rules are bypassed, and no longer admit all that is allowed. Enforcing them again cuts that off."""

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        placed = scene.pick(each for each in _guarding_subnets(scene) if each.node != EDGE and each.sources)
        scene.require(not all(plan.find(host, FilterChain) for host in plan.lans[placed.guards].hosts))
        wrong, right = without(scene, placed.rule, scene.pick(relying_on(plan, placed))), [placed.rule]
        fields = {"may_stay": bool(wrong)}
        jumps = [e.rule for e in rules(plan, "jump", node=placed.node, guards=placed.guards)]
        if jumps and scene.rng.random() < 0.5:
            right.append(jumps[0])
        else:
            ends = {"sources": (plan.block,), "destinations": (plan.lans[placed.guards].subnet,)}
            wrong.append(extra_rule(plan, placed.node, "forward", action="accept", **ends))
        scene.reserve(placed.guards)
        scene.inject(placed.node, "filter", wrong=wrong, right=right, phase=RepairPhase.CLOSE, **fields)


class HoleCarriesAllowedTraffic(_Workaround, name="hole_carries_allowed_traffic"):
    """A rule's source is too wide, and takes in allowed traffic that has lost its own rule. Narrowing cuts that off."""

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        guarding = [(each, [*with_shorter_sources(plan, each.rule)]) for each in _guarding_subnets(scene)]
        found = (
            (needed, talk, other, wide)
            for (needed, _), (other, widened) in itertools.permutations(guarding, 2)
            if needed.guards == other.guards and needed.rule.protocol == other.rule.protocol
            for wide in widened
            if any(within_any(source, wide.sources) for source in needed.sources)
            for talk in relying_on(plan, needed)
            if matches(other, talk, wide) and is_a_hole(plan, other, wide)
        )
        needed, talk, other, wide = scene.first_in_the_site(found)
        scene.reserve(needed.guards)
        wrong, right = [wide, *without(scene, needed.rule, talk)], [needed.rule, other.rule]
        scene.inject(needed.node, "filter", wrong=wrong, right=right, phase=RepairPhase.CLOSE, may_stay=True)
