"""Places in a healthy site where a fault is sure to have an effect."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from netarena_gym.envs.incident.config.firewall import FilterRule
from netarena_gym.envs.incident.faults.base import Scene
from netarena_gym.envs.incident.intents import INTERNET, Usage, within, within_any
from netarena_gym.envs.incident.site.aggregation import crosses_the_cores
from netarena_gym.envs.incident.site.plan import EDGE, Lan, Link, PlacedRule, PlannedNode, SitePlan
from netarena_gym.netmodel.settings import PolicyRule

_ALL_PORTS = ((0, 65535),)


def rules(plan: SitePlan, role: str, **fields: object) -> list[PlacedRule]:
    """Return the site's rules with a role, and with these values in the fields of `PlacedRule`."""
    found = plan.rules
    for name, value in (*fields.items(), ("role", role)):
        place = PlacedRule._fields.index(name)
        found = [each for each in found if each[place] == value]
    return found


def applies(placed: PlacedRule, source: str, destination: str, protocol: str, port: int) -> bool:
    """Return whether a clause's rule matches some traffic, if that reaches its chain."""
    rule = placed.rule
    is_ipv6 = rule.stack == "ip6tables" or rule.version == 6
    sides = ((source, placed.sources), (destination, rule.destinations))
    return (
        (is_ipv6 == (":" in source) or (rule.stack, rule.version) == ("nft", 0))
        and rule.protocol == protocol
        and any(low <= port <= high for low, high in rule.ports)
        and all(not prefixes or within_any(address, prefixes) for address, prefixes in sides)
    )


def real_ends(plan: SitePlan, usage: Usage) -> tuple[str, str, str, int]:
    """Return the source, destination, protocol and port that a filter sees of a use."""
    place = ":" in usage.address
    source, target = (plan.nodes[name].addresses[place] for name in (usage.source, usage.target))
    return source, target, usage.protocol, usage.target_port


def admitted(scene: Scene, on_host: bool = False, version: int = 4) -> Iterator[tuple[Usage, PlacedRule]]:
    """Yield each use of a service that one rule alone admits, with that rule. Logins to routers are left out.

    The rule is on the target's router, on the edge firewall, or with `on_host` on the target itself.
    """
    plan = scene.plan
    guarding = functools.cache(lambda node, guards: rules(plan, "clause", node=node, guards=guards))
    for usage in (each for each in plan.usages if (":" in each.address) == (version == 6)):
        target, source = plan.nodes[usage.target], plan.lan_of(usage.source)
        if not target.lan or target.lan is source or (source.is_guest and source.branch) or usage.source == "admin1":
            continue
        node, guards = (EDGE, INTERNET) if target.is_foreign else (target.lan.gateway.node, target.lan.name)
        node, guards = (target.name, target.name) if on_host else (node, guards)
        ends = real_ends(plan, usage)
        matching = [each for each in guarding(node, guards) if applies(each, *ends)]
        if sum(each.rule.action == "accept" for each in matching) == 1 and matching[0].rule.action == "accept":
            yield usage, matching[0]


def admitting_rule(scene: Scene, where: Callable[[PlacedRule], object] = bool, **fields: Any) -> PlacedRule:
    """Pick a rule without which some use of a service fails. The `fields` are those of `admitted()`."""
    return scene.pick(dict.fromkeys(placed for _, placed in admitted(scene, **fields) if where(placed)))


def outsiders(plan: SitePlan, placed: PlacedRule) -> list[PlannedNode]:
    """Return the hosts that no clause allows the service of a subnet's rule, and that nothing else would stop."""
    rule, lan = placed.rule, plan.lans.get(placed.guards)
    if not lan or not rule.ports or rule.action != "accept" or rule.stack == "ip6tables" or rule.version == 6:
        return []
    servers = [plan.nodes[h] for h in lan.hosts if any(within(plan.nodes[h].address, d) for d in rule.destinations)]
    service = str(rule.protocol), rule.ports[0][0]
    return [
        host
        for server in servers
        for host in plan.hosts
        if host.lan is not lan and not plan.lan_of(host.name).is_guest
        if plan.policy.clause_for(host.address, server.address, *service) > len(plan.policy.clauses)
        if not is_stopped(plan, host.address, server, *service)
    ]


def is_stopped(
    plan: SitePlan, source: str, target: PlannedNode, protocol: str, port: int, without: Sequence[FilterRule] = ()
) -> bool:
    """Return whether a host's own firewall, or a rule that names the traffic on any node, may drop it."""

    def names(prefixes: Sequence[str], address: str) -> bool:
        """Return whether one side of a rule can match an address."""
        return not prefixes or any(each.startswith("@") or within(address, each) for each in prefixes)

    if target.lan and any(rule.chain.lower() == "input" for rule in plan.find(target.name, FilterRule)):
        return True
    for item in (item for items in plan.items.values() for item in items):
        if isinstance(item, FilterRule) and item.action in ("drop", "reject") and (item.destinations or item.ports):
            is_of_service = item.protocol in (None, protocol) and any(
                a <= port <= b for a, b in item.ports or _ALL_PORTS
            )
            if (
                is_of_service
                and names(item.sources, source)
                and names(item.destinations, target.address)
                and item not in without
            ):
                return True
    refusals = (rule for node in plan.nodes for rule in plan.find(node, PolicyRule) if rule.action != "lookup")
    return any(within(source, rule.source) and within(target.address, rule.destination) for rule in refusals)


def routed_usages(plan: SitePlan) -> list[Usage]:
    """Return the IPv4 uses of a service between two of the site's hosts, whose traffic crosses a core."""
    hosts = {host.name for host in plan.hosts}
    return [
        usage
        for usage in plan.usages
        if {usage.source, usage.target} <= hosts and usage.address == plan.nodes[usage.target].address
        if crosses_the_cores(plan.lan_of(usage.source), plan.lan_of(usage.target))
    ]


def exceptions(plan: SitePlan) -> Iterator[tuple[PlacedRule, PlacedRule]]:
    """Yield each IPv4 rule that denies one host what a later rule allows its subnet, with that later rule."""
    for deny in (e for e in rules(plan, "clause") if e.rule.action == "drop" and e.guards in (*plan.lans, INTERNET)):
        if len(deny.sources) != 1 or not deny.sources[0].endswith("/32"):
            continue
        target = next(iter(deny.rule.destinations), plan.nodes["extweb"].address).removesuffix("/32")
        ends = deny.sources[0].removesuffix("/32"), target, str(deny.rule.protocol), deny.rule.ports[0][0]
        allows = (e for e in rules(plan, "clause", node=deny.node, guards=deny.guards) if e.rule.action == "accept")
        server = next(name for name, node in plan.nodes.items() if node.address == target)
        if not rules(plan, "clause", node=server):
            yield from ((deny, e) for e in allows if applies(e, *ends) and e.rule.position > deny.rule.position)


def just_after(scene: Scene, rule: FilterRule) -> float:
    """Return a position in a chain between a rule and the next."""
    return round(rule.position + scene.rng.uniform(1, 9), 4)


def access_links(scene: Scene, *, standby: bool) -> list[Link]:
    """Return the links between the cores and the access routers that have subnets: the standby ones, or the others."""
    plan = scene.plan
    links = (link for router in plan.access if plan.lans_of(router) for link in plan.links_of(router))
    return [link for link in links if link.is_standby == standby]


def primary_link(scene: Scene, *lans: Lan) -> Link:
    """Return the link from the first core to the router of the first of these subnets that is in no branch."""
    lan = scene.pick([lan for lan in lans if not lan.branch][:1])
    return scene.plan.link(scene.plan.cores[0], lan.gateway.node)


def primary_beside(plan: SitePlan, standby: Link) -> str:
    """Return the name of the link whose failure brings an access router's standby link into use."""
    return plan.link(plan.cores[0], standby.routers[1]).name
