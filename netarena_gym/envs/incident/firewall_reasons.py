"""The reason for a repair of a firewall: the rule or the set's member, and the clause that it goes against."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netarena_gym.core.plan import Citation, Remark, absent, quote, say, shown
from netarena_gym.envs.incident.config.firewall import FilterRule, SetMember
from netarena_gym.envs.incident.config.scripts import handles
from netarena_gym.envs.incident.intents import PortRange, within
from netarena_gym.envs.incident.task import IncidentTask
from netarena_gym.envs.tickets.reasons import cite_clause

_EFFECTS = {
    "accept": "admits",
    "drop": "drops",
    "reject": "refuses",
    "jump": "hands on",
    "mark": "marks",
    **dict.fromkeys(("dnat", "snat", "masquerade"), "translates"),
}
_WITHOUT = {
    "accept": "traffic that the documents allow is refused",
    "jump": "that traffic skips the rules that are meant for it",
    "mark": "that traffic is not routed by its own table",
    **dict.fromkeys(("drop", "reject"), "traffic that the policy denies can pass"),
    **dict.fromkeys(("dnat", "snat", "masquerade"), "that traffic is not translated as the design says"),
}
_ECHO_REQUESTS = frozenset({8, 128})
_PRINTED_PROTOCOLS = {"icmpv6": "ipv6-icmp"}


def explain_firewall(task: IncidentTask, node: str, wrong: object, right: object) -> Iterator[Remark]:
    """Yield the remarks on a firewall's item that is wrong, and the one that it lacks. Either may be None."""
    yield from _of_member(node, wrong, right)
    old, new = (each if isinstance(each, FilterRule) else None for each in (wrong, right))
    yield from _of_rules(task, node, old, new)


def _of_member(node: str, wrong: object, right: object) -> Iterator[Remark]:
    """Yield the remarks on a set's member that is too many, or missing."""
    if isinstance(wrong, SetMember):
        seen = shown(f"{node}: {wrong.show()}", _bare(wrong.prefix), section=f"set {wrong.name}")
        yield say(seen, f"{node}'s set {wrong.name} holds {_bare(wrong.prefix)}, which the policy does not name there.")
    if isinstance(right, SetMember):
        gone = absent(f"{node}: {right.show()}", _bare(right.prefix), section=f"set {right.name}")
        yield say(gone, f"{node}'s set {right.name} lacks {_bare(right.prefix)}, which the policy names.")


def _of_rules(task: IncidentTask, node: str, wrong: FilterRule | None, right: FilterRule | None) -> Iterator[Remark]:
    """Yield the remarks on a firewall's rule that is wrong or missing, and on the clause that it goes against."""
    either = wrong or right
    if not either:
        return
    place = f"{node}'s chain {either.chain}"
    if wrong and right and wrong.but(position=right.position) == right:
        order = "below a rule that decides the same traffic" if wrong.position > right.position else "too early"
        yield say(f"In {place}, ", _cite(task, node, wrong), f" stands {order}, and the first match wins.")
    elif wrong and right:
        has = (f"{place} has ", _cite(task, node, wrong))
        flaw = "matches other traffic than it must" if wrong.argument == right.argument else "has the wrong target"
        yield say(
            *has,
            f", where it needs `{_words(right)}`.",
            otherwise=say(*has, f", which {flaw}."),
        )
    elif wrong:
        verb = _EFFECTS.get(wrong.action, "matches")
        yield say(f"{place} has ", _cite(task, node, wrong), f", which {verb} traffic that it must not.")
    else:
        seen, verb = shown(f"{node}: {either.show()}", either.chain), _EFFECTS.get(either.action, "matches")
        effect = "replies are refused" if either.states else _WITHOUT.get(either.action, "the design does not hold")
        vague = say(seen, f"{place} lacks a rule that {verb} some traffic, so {effect}.")
        yield say(seen, f"{place} lacks a rule such as `{_words(either)}`, so {effect}.", otherwise=vague)
    if example := _misjudged(task, node, wrong, right):
        verb = "allows" if task.intents.policy.allows(example.clause) else "denies"
        traffic = f"{example.service} from {example.source} to {example.target}"
        yield cite_clause(example.clause, f"That matters for {traffic}, which the policy {verb}: ")


def _words(rule: FilterRule) -> str:
    """Return a rule's matches and action, in the syntax of its firewall."""
    return rule.nft_words().replace("counter ", "") if rule.stack == "nft" else rule.iptables_words().replace("/32", "")


def _cite(task: IncidentTask, node: str, rule: FilterRule) -> Citation:
    """Return the quotation of a rule: in nftables by its handle, and in iptables by its matches as they are printed."""
    show = f"{node}: {rule.show()}"
    if rule.stack == "nft":
        handle = handles(task.broken()[node], rule.table)[rule]
        return quote(show, f"# handle {handle}", section=f"table inet {rule.table}")
    protocol = [_PRINTED_PROTOCOLS.get(rule.protocol, rule.protocol)] if rule.protocol else []
    flags = {"-s": rule.sources, "-d": rule.destinations, "-i": rule.incoming, "-o": rule.outgoing, "-p": protocol}
    has_more = rule.ports or rule.source_ports or rule.states or rule.icmp_types or rule.action == "clamp"
    start = [f"-A {rule.chain}", *(f"{flag} {values[0]}" for flag, values in flags.items() if values)]
    ports = [f"{low}:{high}" if high > low else str(low) for low, high in (*rule.source_ports, *rule.ports)]
    target = rule.iptables_words().partition("-j ")[2].split()[0]
    details = [*ports, *map(str, rule.icmp_types), *map(str.upper, rule.states)]
    return quote(show, " ".join([*start, "-m" if has_more else "-j"]), f"-j {target}", *details)


def _bare(prefix: str) -> str:
    """Return a prefix, without its length if it is one address."""
    return prefix.removesuffix("/128" if ":" in prefix else "/32")


class _Example(NamedTuple):
    """Traffic between two nodes, with the clause that decides it."""

    source: str
    target: str
    service: PortRange
    clause: int


def _misjudged(task: IncidentTask, node: str, wrong: FilterRule | None, right: FilterRule | None) -> _Example | None:
    """Return traffic that only the faulty or only the right rule matches, so that the policy is gone against.

    There is none unless the rules' own addresses say which traffic gets to them, which interfaces and jumps may not.
    """
    rules, policy = [each for each in (wrong, right) if each], task.intents.policy
    is_host = task.inventory[node].role != "router"
    if any(e.action not in ("accept", "drop", "reject") or e.states or e.source_ports for e in rules):
        return None
    jumps = [e for e in task.healthy[node] if isinstance(e, FilterRule) and e.argument == rules[0].chain]
    is_for_anyone = not any(each.incoming or each.sources for each in (*rules, *jumps))
    if not all((each.destinations or is_host) and (each.sources or is_for_anyone) for each in rules):
        return None
    gateways = {port.node: each.gateway.node for each in task.segments if each.switched for port in each.hosts}
    is_moved = bool(wrong and right and wrong.but(position=right.position) == right)
    hosts = {name: each for name, each in task.inventory.items() if each.role != "router"}
    version = int(rules[0].stack == "ip6tables" or rules[0].version == 6)
    addresses = {name: each.addresses[version] for name, each in hosts.items() if each.addresses[version:]}
    for source, target in itertools.permutations(addresses, 2):
        is_local = hosts[source].subnets == hosts[target].subnets
        is_elsewhere = not is_host and gateways.get(source) == gateways.get(target) != node
        if is_local or is_elsewhere or (is_host and node != (source if rules[0].chain.lower() == "output" else target)):
            continue
        for service in (*hosts[target].services, PortRange(protocol="icmp")):
            packet = addresses[source], addresses[target], service
            now, meant = (bool(e and _matches(e, task.healthy[node], *packet)) for e in (wrong, right))
            deciding = right if meant else wrong
            if deciding and (now != meant or (now and is_moved)):
                clause = policy.clause_for(packet[0], packet[1], service.protocol, service.low)
                if policy.allows(clause) == ((deciding.action == "accept") == meant):
                    return _Example(source, target, service, clause)
    return None


def _matches(rule: FilterRule, items: Sequence[object], source: str, destination: str, service: PortRange) -> bool:
    """Return whether a rule's addresses, protocol and ports match some traffic. `items` hold its sets."""

    def holds(prefixes: Sequence[str], address: str) -> bool:
        """Return whether an address is in one of some prefixes or sets. With none, any is."""
        members = (each.prefix for each in items if isinstance(each, SetMember) and f"@{each.name}" in prefixes)
        return not prefixes or any(within(address, each) for each in (*prefixes, *members) if each[0] != "@")

    if rule.protocol and rule.protocol.removesuffix("v6") != service.protocol:
        return False
    if rule.icmp_types and _ECHO_REQUESTS.isdisjoint(rule.icmp_types):
        return False
    has_port = not rule.ports or any(low <= service.low <= high for low, high in rule.ports)
    return has_port and holds(rule.sources, source) and holds(rule.destinations, destination)
