"""Rules that are wider than their clause, and right all the same.

A prefix may take in addresses that nobody has. It may also take in a subnet that the policy keeps out, if a rule on
the way, an exclusion, drops that subnet's traffic. So no line can be judged by its looks, or by its neighbours.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from netarena_gym.envs.incident.config.firewall import FilterRule, SetMember
from netarena_gym.envs.incident.intents import INTERNET, outermost, within, within_any
from netarena_gym.envs.incident.site.extra_rules import extra_rule
from netarena_gym.envs.incident.site.plan import EDGE, Exclusion, Lan, PlacedRule, SitePlan
from netarena_gym.netmodel.addresses import span, subnet_of

_SHORTEST_SOURCE, _SHORTEST_DESTINATION = 20, 26
_CHANCE_OF_AN_EXCLUSION, _CHANCE_OF_A_WIDER_PREFIX, _CHANCE_OF_AN_INGRESS_RULE = 0.55, 0.7, 0.7


class Widening(NamedTuple):
    """A rule with one source shortened, so that it admits exactly one more subnet, which the policy keeps out."""

    placed: PlacedRule
    wide: FilterRule
    intruder: Lan


def aggregate(plan: SitePlan) -> None:
    """Widen some of the IPv4 rules that admit traffic, and add the exclusions that this calls for."""
    for place, placed in enumerate([*plan.rules]):
        if not _is_aggregable(plan, placed):
            continue
        rule, choices = placed.rule, [*widenings(plan, placed)]
        chosen = plan.rng.choice(choices) if choices and plan.rng.random() < _CHANCE_OF_AN_EXCLUSION else None
        sources = chosen.wide.sources if chosen else _loosened(plan, rule.sources, _harmless(plan, placed))
        destinations = outermost(_around_host(plan, each) for each in rule.destinations)
        if (sources, destinations) != (rule.sources, rule.destinations):
            rule = rule.but(sources=sources, destinations=destinations)
        items = plan.items[placed.node]
        items[next(number for number, item in enumerate(items) if item is placed.rule)] = rule
        plan.rules[place] = placed._replace(rule=rule, sources=placed.sources if names_a_set(rule) else rule.sources)
        if chosen:
            _exclude(plan, chosen, plan.rules[place])
    for items in plan.items.values():
        for place, item in enumerate(items):
            if isinstance(item, SetMember):
                items[place] = item.but(prefix=_loosened(plan, [item.prefix], ())[0])


def widenings(plan: SitePlan, placed: PlacedRule) -> Iterator[Widening]:
    """Yield each way to let one more subnet use the TCP or UDP service that a rule admits."""
    rule = placed.rule
    if (
        not rule.ports
        or placed.guards == INTERNET
        or placed.guards not in plan.lans
        or not _is_aggregable(plan, placed)
    ):
        return
    known = [*_harmless(plan, placed), *(lan for lan in plan.inside if _holds(rule.sources, lan.subnet))]
    for wide in (each for source in rule.sources for each in supernets(plan, source)):
        gained = [lan for lan in plan.inside if within(lan.subnet, wide) and lan not in known]
        if len(gained) == 1 and is_denied(plan, gained[0].subnet, area_of(plan, placed), rule):
            yield Widening(placed, rule.but(sources=outermost([wide, *rule.sources])), gained[0])


def supernets(plan: SitePlan, prefix: str) -> tuple[str, ...]:
    """Return the shorter prefixes that a rule might have for one of the site's subnets, or none for anything else."""
    return _shortened(prefix, _SHORTEST_SOURCE, 32) if prefix in [lan.subnet for lan in plan.inside] else ()


def blocks_around(prefix: str) -> tuple[str, ...]:
    """Return the small blocks that a rule might have for a host, and that are larger than this prefix."""
    return _shortened(prefix, _SHORTEST_DESTINATION, 29)


def area_of(plan: SitePlan, placed: PlacedRule) -> tuple[str, ...]:
    """Return the prefixes to which a subnet's rule admits traffic."""
    return placed.rule.destinations or (plan.lans[placed.guards].subnet,)


def is_denied(plan: SitePlan, source: str, destinations: Sequence[str], rule: FilterRule) -> bool:
    """Return whether no clause allows any traffic from a prefix to some others, on the ports of a rule."""
    return not any(
        _overlap(clause.sources, (source,)) and _overlap(clause.destinations, tuple(destinations))
        for clause in plan.policy.clauses
        if clause.allows
        for service in clause.services
        if service.protocol == rule.protocol and any(a <= service.high and service.low <= b for a, b in rule.ports)
    )


def drop_on(plan: SitePlan, node: str, source: Lan, destination: str, service: FilterRule) -> FilterRule:
    """Return a router's rule that drops a subnet's traffic to a prefix, on the ports of another rule."""
    ends = {"sources": _loosened(plan, [source.subnet], ()), "destinations": (destination,)}
    router = source.gateway.node
    if node in plan.cores and router != node and not source.branch and plan.rng.random() < _CHANCE_OF_AN_INGRESS_RULE:
        ends["incoming"] = (plan.link_towards(node, router).end(node).dev,)
    return extra_rule(plan, node, "forward", protocol=service.protocol, ports=service.ports, action="drop", **ends)


def crosses_the_cores(source: Lan, target: Lan) -> bool:
    """Return whether the traffic between two subnets crosses a core, on whatever path it takes."""
    return target.gateway.node not in (source.gateway.node, *source.bypassed) and not (source.branch and target.branch)


def routers_elsewhere(plan: SitePlan, lan: Lan) -> list[str]:
    """Return the edge firewall and the access routers that lie behind another link of the cores than a subnet does."""
    others = [each for each in (EDGE, *plan.access) if each != lan.gateway.node]
    if not plan.layout.topology:
        return others
    own = plan.link_towards(plan.cores[0], lan.gateway.node)
    return [each for each in others if plan.link_towards(plan.cores[0], each) is not own]


def names_a_set(rule: FilterRule) -> bool:
    """Return whether a rule's sources are a named set."""
    return any(source.startswith("@") for source in rule.sources)


@functools.lru_cache(maxsize=1024)
def _shortened(prefix: str, shortest: int, longest: int) -> tuple[str, ...]:
    """Return the prefixes around this one whose lengths are from `shortest` to `longest`."""
    lengths = range(shortest, min(longest + 1, span(prefix)[1]))
    return tuple(subnet_of(f"{prefix.partition('/')[0]}/{length}") for length in lengths)


def _is_aggregable(plan: SitePlan, placed: PlacedRule) -> bool:
    """Return whether a rule admits IPv4 traffic to a subnet, to the Internet or to a router."""
    rule = placed.rule
    is_ipv4 = rule.stack == "iptables" or rule.version == 4
    admits = placed.role == "clause" and rule.action == "accept" and is_ipv4
    return admits and (placed.guards in plan.lans or placed.guards in plan.routers)


def _harmless(plan: SitePlan, placed: PlacedRule) -> list[Lan]:
    """Return the subnets whose traffic never meets a rule: the one that it guards, and the guests."""
    return [lan for lan in plan.inside if placed.guards != INTERNET and (lan.is_guest or lan.name == placed.guards)]


def _loosened(plan: SitePlan, sources: Sequence[str], harmless: Sequence[Lan]) -> tuple[str, ...]:
    """Return some sources with prefixes that may be shorter, and take in no further subnet but the harmless ones."""
    if any(source.startswith("@") for source in sources):
        return tuple(sources)
    subnets = {lan.subnet: lan for lan in plan.inside}
    if subnets.keys().isdisjoint(sources):
        return outermost(sources)
    others = tuple(subnet for subnet, lan in subnets.items() if lan not in harmless and subnet not in sources)
    found = []
    for source in sources:
        free = [wide for wide in supernets(plan, source) if not _overlap((wide,), others)]
        found.append(plan.rng.choice(free) if free and plan.rng.random() < _CHANCE_OF_A_WIDER_PREFIX else source)
    return outermost(found)


def _around_host(plan: SitePlan, destination: str) -> str:
    """Return a destination, or by chance a small block around it in which no other node has an address."""
    address, _, length = destination.partition("/")
    if length != "32" or not plan.policy.is_inside(address) or plan.rng.random() < 0.5:
        return destination
    others = tuple(port.address for lan in plan.inside for port in lan.segment.ports if port.address != address)
    return plan.rng.choice(
        [block for block in blocks_around(destination) if not _overlap((block,), others)] or [destination]
    )


def _exclude(plan: SitePlan, widening: Widening, placed: PlacedRule) -> None:
    """Drop what a widened rule would admit: on the cores, on the intruder's router, or on the rule's own."""
    intruder, rule = widening.intruder, placed.rule
    places = [[intruder.gateway.node], [placed.node]]
    places += [plan.cores] * 4 * crosses_the_cores(intruder, plan.lans[placed.guards])
    drops = {
        node: tuple(drop_on(plan, node, intruder, each, rule) for each in area_of(plan, widening.placed))
        for node in plan.rng.choice(places)
    }
    for node, own in drops.items():
        plan.add(node, *own)
    plan.exclusions.append(Exclusion(placed, intruder, drops))


def _holds(prefixes: Iterable[str], part: str) -> bool:
    """Return whether one of some prefixes holds another."""
    return any(not each.startswith("@") and within(part, each) for each in prefixes)


@functools.lru_cache(maxsize=4096)
def _overlap(these: tuple[str, ...], those: tuple[str, ...]) -> bool:
    """Return whether two lists of addresses or prefixes have an address in common. The Internet is left out."""
    return any(within_any(a, those) for a in these if a != INTERNET) or any(within_any(b, these) for b in those)
