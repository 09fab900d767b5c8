"""What the site's hosts do that must work: every use of a service that the policy allows, by its name."""

import functools
from collections.abc import Iterator

from netarena_gym.envs.incident.intents import Lookup, PortRange, Usage
from netarena_gym.envs.incident.site.layout import FEED
from netarena_gym.envs.incident.site.names import addresses_for, name_of
from netarena_gym.envs.incident.site.plan import PlannedNode, SitePlan


def add_usages(plan: SitePlan) -> None:
    """List the allowed uses, with the lookups that they need."""
    plan.usages = [usage for usage, _ in every_usage(plan, only_allowed=True)]
    named = {(usage.source, usage.target): usage.name for usage in plan.usages if usage.name}
    for node in (node for node in plan.nodes.values() if node.is_extra):
        named[node.name, "extweb"] = str(name_of(plan, "extweb"))
    for (source, target), name in named.items():
        first, *others = addresses_for(plan, source, target)
        plan.lookups.append(Lookup(node=source, name=name, answers=(first,)))
        if plan.nodes[source].address6:
            plan.lookups.append(Lookup(node=source, name=name, record="AAAA", answers=tuple(others)))


def every_usage(plan: SitePlan, only_allowed: bool = False) -> Iterator[tuple[Usage, int]]:
    """Yield each use that a host could make of a service in another subnet, with the clause that decides it."""
    nodes, policy = [node for node in plan.nodes.values() if not node.is_extra], plan.policy
    deciding = functools.cache(policy.deciding)
    as_target = {address: policy.naming(address, "destinations") for node in nodes for address in node.addresses}
    for source in (node for node in nodes if node.lan and node.name != "extdns"):
        as_source = [policy.naming(address, "sources") for address in source.addresses]
        for target in (node for node in nodes if not node.is_foreign or (node.lan and not source.is_foreign)):
            is_hairpin = target.name == "shop" and plan.layout.has_hairpin
            if target.lan is source.lan and not (is_hairpin and source is not target):
                continue
            for place, address in enumerate(target.addresses[: len(source.addresses)]):
                for service in target.services[target.lan is source.lan :]:
                    clause = deciding(as_source[place] & as_target[address], service.protocol, service.low)
                    is_telling = clause <= len(policy.clauses) or (not place and service is not target.services[0])
                    if (policy.allows(clause) if only_allowed else is_telling) and (
                        found := _usage(plan, source, target, place, service)
                    ):
                        yield found, clause


def _usage(plan: SitePlan, source: PlannedNode, target: PlannedNode, place: int, service: PortRange) -> Usage | None:
    """Return one use in one version of IP, or None if the Internet has no address to dial for it."""
    address, port, seen_as = target.addresses[place], service.low, (source.addresses[place],)
    name = None if source.is_foreign and target.name != "shop" else name_of(plan, target.name)
    published = [each for each in plan.publications if (each.address, each.port) == (address, port)]
    if published and (source.is_foreign or (target.name == "shop" and plan.layout.has_hairpin)):
        address, port = published[0].public_address, published[0].public_port
    elif source.is_foreign and not place:
        return None
    elif target.name == "shop" and address not in addresses_for(plan, source.name, "shop"):
        name = None
    if target.is_foreign and not place:
        seen_as = (plan.public_source[plan.lan_of(source.name).name],)
    return Usage(
        source=source.name,
        target=target.name,
        name=name,
        address=address,
        protocol="udp" if service.protocol == "udp" else "tcp",
        port=port,
        target_port=service.low,
        seen_as=() if source.lan is target.lan else seen_as,
        source_port=FEED.low if service == FEED else 0,
    )
