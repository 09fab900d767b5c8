"""The reason for a repair in an incident: what a node's output has shown, held against the documents."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netarena_gym.core.plan import Citation, Remark, absent, quote, say, shown
from netarena_gym.envs.dynamic_routing.statement_reasons import explain_statements
from netarena_gym.envs.incident.config.files import DNSMASQ, HOSTS, FileLine
from netarena_gym.envs.incident.config.firewall import FilterRule, SetMember
from netarena_gym.envs.incident.config.kernel import (
    ANYWHERE_IN_IPV6,
    Ipv6Route,
    MarkRule,
    SourcedRoute,
    TrackedFlow,
    Tunable,
    Tunnel,
)
from netarena_gym.envs.incident.intents import PortRange, within
from netarena_gym.envs.incident.task import IncidentTask, InjectedFault
from netarena_gym.envs.linux.reasons import explain_settings, short
from netarena_gym.envs.tickets.reasons import cite_clause
from netarena_gym.netmodel.settings import Mtu

_MAX_ITEMS = 3
_EFFECTS = {
    "accept": "admits",
    "drop": "drops",
    "reject": "refuses",
    "jump": "hands on",
    "mark": "marks",
    **dict.fromkeys(("dnat", "snat", "masquerade"), "translates"),
}


def explain_fault(task: IncidentTask, fault: InjectedFault) -> Iterator[Remark]:
    """Yield the remarks on what is wrong on a fault's node. They propose no repair, which may be somebody else's."""
    wrong, right = fault.added[:_MAX_ITEMS], fault.removed[:_MAX_ITEMS]
    if fault.layer == "frr":
        yield from explain_statements(fault.node, fault.added, fault.removed, task.segments)
    elif fault.layer == "kernel":
        yield from explain_settings(fault.node, fault.added, fault.removed)
        yield from filter(None, (_of_kernel(fault.node, *pair) for pair in itertools.zip_longest(wrong, right)))
    else:
        for old, new in itertools.zip_longest(wrong, right):
            if isinstance(old or new, FileLine):
                yield _of_line(fault.node, old, new)  # type: ignore[arg-type]
            elif isinstance(old or new, SetMember):
                yield from _of_member(fault.node, old, new)
            else:
                yield from _of_rules(task, fault.node, *(e if isinstance(e, FilterRule) else None for e in (old, new)))


def _of_kernel(node: str, wrong: object, right: object) -> Remark | None:
    """Return the remark on a setting that only incidents have."""
    match wrong, right:
        case Tunnel(), Tunnel():
            seen = shown(f"{node}: {wrong.show()}", f"remote {wrong.remote}")
            return say(seen, f"{wrong.dev} sends to {wrong.remote}, but the tunnel's far end is {right.remote}.")
        case MarkRule(), _:
            line = quote(f"{node}: {wrong.show()}", start=f"{wrong.priority}:")
            return say(f"{node}'s rule ", line, " does not meet the marked traffic as the design needs.")
        case TrackedFlow(), _:
            line = quote(f"{node}: {wrong.show()}", f"src={wrong.translated}", f"dport={wrong.port}")
            return say(
                f"{node} tracks ", line, ". A flow that never ends keeps its old translation, whatever the rules."
            )
        case SourcedRoute(), _:
            line = quote(f"{node}: {wrong.show()}", f"src {wrong.source}", f"via {wrong.via}")
            return say(f"{node} has ", line, ", so it sends from an address that the inventory does not give it.")
        case Ipv6Route(), _:
            line = quote(f"{node}: {wrong.show()}", wrong.prefix, f"via {wrong.via}")
            return say(f"{node} has ", line, ", which is not the way there.")
        case None, Ipv6Route():
            prefix = "default" if right.prefix == ANYWHERE_IN_IPV6 else right.prefix
            gone = absent(f"{node}: {right.show()}", start=f"{prefix} ")
            return say(gone, f"{node} has no IPv6 route for {prefix}, which should lead to {right.via}.")
        case (Tunable() as sysctl, _) | (None, Tunable() as sysctl):
            line = quote(f"{node}: {sysctl.show()}", "=")
            return say(f"{node} has ", line, ", and the design's traffic cannot pass with that value.")
        case None, Mtu():
            return say(shown(f"{node}: {right.show()}", right.dev), f"{right.dev} has another MTU than its link needs.")
    return None


def _of_line(node: str, wrong: FileLine | None, right: FileLine | None) -> Remark:
    """Return the remark on a line of a file."""
    either = wrong or right
    assert either
    show, place = f"{node}: {either.show()}", f"{node}'s {either.path}"
    if not wrong:
        return say(absent(show, start=either.text), f"{place} lacks `{either.text}`, which the documents call for.")
    has = (f"{place} has ", quote(show, start=wrong.text))
    if right:
        differs = say(*has, ", which is not what the documents say.")
        return say(*has, f", where the documents call for `{right.text}`.", otherwise=differs)
    effects = {HOSTS: "which overrides what DNS answers", DNSMASQ: "which makes answers differ from the documents"}
    return say(*has, f", {effects.get(wrong.path, 'which the documents do not call for')}.")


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
        yield say(f"In {place}, ", _cite(node, wrong), f" stands {order}, and the first match wins.")
    elif wrong and right:
        has = (f"{place} has ", _cite(node, wrong))
        yield say(*has, f", where it needs `{_words(right)}`.", otherwise=say(*has, ", whose match is wrong."))
    elif wrong:
        verb = _EFFECTS.get(wrong.action, "matches")
        yield say(f"{place} has ", _cite(node, wrong), f", which {verb} traffic that it must not.")
    else:
        seen, verb = shown(f"{node}: {either.show()}", either.chain), _EFFECTS.get(either.action, "matches")
        vague = say(seen, f"{place} lacks a rule that {verb} traffic as the documents demand.")
        yield say(seen, f"{place} lacks a rule such as `{_words(either)}`.", otherwise=vague)
    if example := _misjudged(task, node, wrong, right):
        verb = "allows" if task.intents.policy.allows(example.clause) else "denies"
        traffic = f"{example.service} from {example.source} to {example.target}"
        yield cite_clause(example.clause, f"That matters for {traffic}, which the policy {verb}: ")


def _words(rule: FilterRule) -> str:
    """Return a rule's matches and action, in the syntax of its firewall."""
    return rule.nft_words().replace("counter ", "") if rule.stack == "nft" else rule.iptables_words().replace("/32", "")


def _cite(node: str, rule: FilterRule) -> Citation:
    """Return the quotation of a rule, which is found by its values, since firewalls print a rule in their own way."""
    dash = "-" if rule.stack == "nft" else ":"
    ports = [f"{low}{dash}{high}" if high > low else str(low) for low, high in (*rule.source_ports, *rule.ports)]
    values = [*map(_bare, (*rule.sources, *rule.destinations)), *rule.incoming, *rule.outgoing, *ports]
    action = "" if rule.action in ("jump", "mark", "clamp", "log") else rule.action
    values += [rule.argument] if rule.argument and rule.action != "mark" else []
    show = f"{node}: {rule.show()}"
    if rule.stack == "nft":
        return quote(show, *values, *filter(None, [action]), *rule.states, section=f"chain {rule.chain}")
    return quote(show, f"-A {rule.chain}", *values, *filter(None, [action.upper()]), *map(str.upper, rule.states))


def _bare(prefix: str) -> str:
    """Return a prefix, without its length if it is one address."""
    return prefix.removesuffix("/128") if ":" in prefix else short(prefix).replace("default", prefix)


class _Example(NamedTuple):
    """Traffic between two nodes, with the clause that decides it."""

    source: str
    target: str
    service: PortRange
    clause: int


def _misjudged(task: IncidentTask, node: str, wrong: FilterRule | None, right: FilterRule | None) -> _Example | None:
    """Return traffic that only the faulty or only the right rule matches, so that the policy is gone against.

    A rule that names no destination may be reached by a jump that does. So it has an example only on a host.
    """
    rules, policy = [each for each in (wrong, right) if each], task.intents.policy
    is_host = task.inventory[node].role != "router"
    if any(e.action not in ("accept", "drop", "reject") or e.states or e.source_ports for e in rules):
        return None
    if not all((each.destinations or is_host) and (each.sources or not each.incoming) for each in rules):
        return None
    is_moved = bool(wrong and right and wrong.but(position=right.position) == right)
    hosts = {name: each for name, each in task.inventory.items() if each.role != "router"}
    version = int(rules[0].stack == "ip6tables" or rules[0].version == 6)
    addresses = {name: each.addresses[version] for name, each in hosts.items() if each.addresses[version:]}
    for source, target in itertools.permutations(addresses, 2):
        is_local = hosts[source].subnets == hosts[target].subnets
        if is_local or (is_host and node != (source if rules[0].chain.lower() == "output" else target)):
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
    has_port = not rule.ports or any(low <= service.low <= high for low, high in rule.ports)
    return has_port and holds(rule.sources, source) and holds(rule.destinations, destination)
