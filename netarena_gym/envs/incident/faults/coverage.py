"""What an IPv4 rule that admits traffic really decides, and ways to make it admit a little less or a little more."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netarena_gym.envs.incident.config.firewall import FilterRule
from netarena_gym.envs.incident.faults.base import Scene
from netarena_gym.envs.incident.faults.places import is_stopped, rules
from netarena_gym.envs.incident.intents import INTERNET, outermost, within, within_any
from netarena_gym.envs.incident.site.aggregation import names_a_set, supernets
from netarena_gym.envs.incident.site.plan import EDGE, PlacedRule, PlannedNode, SitePlan


class Conversation(NamedTuple):
    """A host's attempt to reach a node. The port of a ping is 0."""

    source: PlannedNode
    target: PlannedNode
    protocol: str
    port: int


def admitting(plan: SitePlan, **fields: object) -> list[PlacedRule]:
    """Return the IPv4 rules that admit what a clause allows, with these values in the fields of `PlacedRule`."""
    return [
        each
        for each in rules(plan, "clause", **fields)
        if each.rule.action == "accept" and (each.rule.stack == "iptables" or each.rule.version == 4)
        if each.guards != INTERNET or each.node == EDGE
    ]


def matches(placed: PlacedRule, talk: Conversation, rule: FilterRule | None = None) -> bool:
    """Return whether a rule matches a conversation, or would if it were replaced by `rule`."""
    rule = rule or placed.rule
    return (
        rule.protocol == talk.protocol
        and (not rule.ports or any(low <= talk.port <= high for low, high in rule.ports))
        and _takes(rule.destinations, talk.target)
        and _takes(_sources(placed, rule), talk.source)
    )


def relying_on(plan: SitePlan, placed: PlacedRule) -> list[Conversation]:
    """Return the allowed conversations that no other rule of the same firewall admits."""
    others = [each for each in admitting(plan, node=placed.node, guards=placed.guards) if each != placed]
    return [
        talk
        for talk in _conversations(plan, placed, placed.rule)
        if not any(matches(other, talk) for other in others) and _is_allowed(plan, talk)
    ]


def is_a_hole(plan: SitePlan, placed: PlacedRule, wide: FilterRule) -> bool:
    """Return whether some denied conversation would get through, if a rule were replaced by a wider one."""
    return any(
        not _is_allowed(plan, talk) and not is_stopped(plan, talk.source.address, *talk[1:])
        for talk in _conversations(plan, placed, wide)
    )


def with_shorter_sources(plan: SitePlan, rule: FilterRule) -> Iterator[FilterRule]:
    """Yield each copy of a rule in which one subnet has become one of the supernets that healthy rules have too."""
    for wide in (each for source in rule.sources for each in supernets(plan, source)):
        yield rule.but(sources=outermost([wide, *rule.sources]))


def without(scene: Scene, rule: FilterRule, talk: Conversation) -> list[FilterRule]:
    """Return what is left of a rule that has lost one conversation: a list with one entry less, or nothing."""
    sides = (("sources", talk.source), ("destinations", talk.target))
    lists: dict[str, Sequence[object]] = {
        side: [each for each in getattr(rule, side) if not each.startswith("@") and not within(node.address, each)]
        for side, node in sides
    }
    lists["ports"] = [(low, high) for low, high in rule.ports if not low <= talk.port <= high]
    if not lists["ports"]:
        lists["ports"] = [(low, high - 1) for low, high in rule.ports if low < high == talk.port]
    shorter = [rule.but(**{name: tuple(left)}) for name, left in lists.items() if left]
    return [scene.pick(shorter)] if shorter else []


def _conversations(plan: SitePlan, placed: PlacedRule, rule: FilterRule) -> Iterator[Conversation]:
    """Yield the conversations that come to a rule's place in a firewall, and that `rule` would match there."""
    targets = plan.lans[placed.guards].hosts if placed.guards in plan.lans else [placed.guards]
    ports = [port for ends in rule.ports for port in dict.fromkeys(ends)] or [0]
    prefixes = _sources(placed, rule)
    sources = [host for host in plan.hosts if _takes(prefixes, host) and not plan.lan_of(host.name).is_guest]
    for target in (plan.nodes[name] for name in targets):
        if rule.protocol and not target.is_extra and _takes(rule.destinations, target):
            senders = (source for source in sources if source.lan is not target.lan)
            yield from (Conversation(source, target, rule.protocol, port) for source in senders for port in ports)


def _sources(placed: PlacedRule, rule: FilterRule) -> tuple[str, ...]:
    """Return the source prefixes of a rule in the place of another, also where it names them through a set."""
    return placed.sources if names_a_set(rule) else rule.sources


def _takes(prefixes: tuple[str, ...], node: PlannedNode) -> bool:
    """Return whether one side of a rule matches a node."""
    return not prefixes or within_any(node.address, prefixes)


def _is_allowed(plan: SitePlan, talk: Conversation) -> bool:
    """Return whether the policy allows a conversation."""
    return plan.policy.allows(plan.policy.clause_for(talk.source.address, talk.target.address, *talk[2:]))
