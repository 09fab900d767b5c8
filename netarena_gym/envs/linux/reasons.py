"""The reason for a repair of a node's kernel settings: what its output has shown, and why that is wrong."""

from collections.abc import Iterator, Sequence

from netarena_gym.core.plan import Citation, Remark, absent, listed, quote, say, shown
from netarena_gym.netmodel.addresses import ANYWHERE, subnet_of
from netarena_gym.netmodel.base import BaseSetting
from netarena_gym.netmodel.firewall import ChainPolicy, FirewallRule
from netarena_gym.netmodel.settings import (
    MAIN_TABLE,
    STANDARD_MTU,
    Address,
    LinkDown,
    Mtu,
    PolicyRule,
    Qdisc,
    Route,
    StaticArp,
    Sysctl,
)


def short(prefix: str) -> str:
    """Return a prefix as `ip` prints it."""
    return "default" if prefix == ANYWHERE else prefix.removesuffix("/32")


def explain_settings(node: str, wrong: Sequence[object], right: Sequence[object]) -> Iterator[Remark]:
    """Yield the remarks on a node that has the `wrong` settings and lacks the `right` ones. Other items are ignored."""
    lacking = [item for item in right if isinstance(item, BaseSetting)]
    for setting in (item for item in wrong if isinstance(item, BaseSetting)):
        successor = next((each for each in lacking if _replaces(each, setting)), None)
        lacking = [each for each in lacking if each is not successor]
        if remark := _of_wrong(node, setting, successor):
            yield remark
    yield from filter(None, (_of_missing(node, setting) for setting in lacking))
    if routes := [each for each in lacking if isinstance(each, Route) and each.via]:
        is_stranded = any(isinstance(each, Address | LinkDown) for each in (*wrong, *right))
        yield _of_missing_routes(node, routes, is_stranded)


def _replaces(right: BaseSetting, wrong: BaseSetting) -> bool:
    """Return whether a right setting is what a wrong one should have been."""
    return type(right) is type(wrong) and all(getattr(right, f, 0) == getattr(wrong, f, 0) for f in ("prefix", "chain"))


def _of_wrong(node: str, setting: BaseSetting, right: BaseSetting | None) -> Remark | None:
    """Return the remark on a setting that must go, or make way for `right`."""
    show = f"{node}: {setting.show()}"
    match setting:
        case Address(dev=dev, cidr=cidr):
            seen = shown(show, dev, cidr)
            stray = say(seen, f"{dev} has {cidr}, which is not assigned to it, so that address must go.")
            if not isinstance(right, Address):
                return stray
            order = "I add the right address before I delete the wrong one."
            in_parts = say(seen, f"{dev} has {cidr}, but is assigned {_in_parts(right)}. {order}", otherwise=stray)
            return say(seen, f"{dev} has {cidr}, but is assigned {right.cidr}. {order}", otherwise=in_parts)
        case LinkDown(dev=dev):
            return say(shown(show, dev, "DOWN"), f"{dev} is DOWN, so nothing passes it. I bring it up.")
        case Mtu(dev=dev, size=size) if size < STANDARD_MTU:
            return say(shown(show, dev, f"mtu {size}"), f"{dev} has an MTU of {size}, so large packets are lost there.")
        case Qdisc(dev=dev):
            return say(
                f"{node} has ", quote(show, dev, "root"), ". That queue is too small for the traffic, so it goes."
            )
        case StaticArp(address=address):
            why = "A permanent entry is never corrected by ARP, so I delete it and let the right one be learnt."
            return say(f"{node} has ", quote(show, address, "PERMANENT"), f". {why}")
        case Route():
            return _of_route(node, setting, right if isinstance(right, Route) else None)
        case PolicyRule(priority=priority, action=action, table=table):
            effect = f"sends traffic to table {table}" if action == "lookup" else "discards traffic"
            line = quote(show, start=f"{priority}:")
            place = f" It belongs at priority {right.priority}." if isinstance(right, PolicyRule) else ""
            return say(f"{node}'s rule ", line, f" {effect} before the later rules are asked.{place}")
        case Sysctl():
            return _of_sysctl(node, setting)
        case ChainPolicy(chain=chain, target="DROP"):
            why = "so what no rule accepts is dropped, and no rule accepts this traffic"
            return say(shown(show, chain, "DROP"), f"The policy of {node}'s {chain} chain is DROP, {why}.")
        case FirewallRule():
            return _of_rule(node, setting, right if isinstance(right, FirewallRule) else None)
    return None


def _in_parts(address: Address) -> str:
    """Return an address and its subnet apart, as an inventory gives them."""
    return f"{address.cidr.partition('/')[0]} in {subnet_of(address.cidr)}"


def _of_route(node: str, route: Route, right: Route | None) -> Remark:
    """Return the remark on a wrong route."""
    way = route.kind if route.kind != "unicast" else f"via {route.via}" if route.via else f"dev {route.dev}"
    place = node if route.table == MAIN_TABLE else f"Table {route.table} on {node}"
    has = (f"{place} has ", quote(f"{node}: {route.show()}", short(route.prefix), way))
    if route.kind != "unicast":
        effect = "which discards that traffic"
    elif not route.via:
        effect = "though that subnet is not on that interface"
    elif right or route.table != MAIN_TABLE:
        effect = "and that gateway is not the way there"
    else:
        effect = "which wins over the route that would carry this traffic otherwise, and leads elsewhere"
    plain = say(*has, f", {effect}.")
    if right and right.via:
        return say(*has, f", {effect}. The right next hop is {right.via}.", otherwise=plain)
    connected = shown(has[1].command, "proto kernel", start=f"{route.prefix} ")
    return say(*has, connected, ", which overrides the route to a subnet of its own.", otherwise=plain)


def _of_missing_routes(node: str, routes: Sequence[Route], is_stranded: bool) -> Remark:
    """Return the remark on routes that are gone, by themselves or with their interface."""
    gone = [absent(f"{node}: {each.show()}", f"via {each.via}", start=f"{short(each.prefix)} ") for each in routes]
    targets = listed((short(each.prefix) for each in routes), conjunction="or")
    lacks = f"{node} has no {'default route' if targets == 'default' else f'route for {targets}'}"
    way = f"The next hop that way is {listed(str(each.via) for each in routes)}"
    if is_stranded:
        return say(*gone, f"Routes go with their interface or its address, and {lacks}. {way}.")
    return say(*gone, f"{lacks}. {way}.")


def _of_sysctl(node: str, sysctl: Sysctl) -> Remark:
    """Return the remark on a sysctl with the wrong value."""
    show, (*_, scope, key) = f"{node}: {sysctl.show()}", ["all", *sysctl.name.split(".")]
    place = "for all interfaces" if scope == "all" else f"on {scope}"
    if key.endswith(("ip_forward", "forwarding")) and not sysctl.on:
        effect = "it routes nothing" if scope == "all" else "it routes nothing that comes in there"
        return say(shown(show, scope, "forwarding off"), f"{node} has forwarding off {place}, so {effect}.")
    if key == "rp_filter" and sysctl.on:
        effect = "That drops packets which come in by another link than the way back, as they may here."
        return say(shown(show, scope, "rp_filter strict"), f"{node} has a strict rp_filter {place}. {effect}")
    effect = "so it answers no ping" if key == "icmp_echo_ignore_all" else "which does not suit this traffic"
    return say(f"{node} has ", quote(show, sysctl.name), f", {effect}.")


def _of_rule(node: str, rule: FirewallRule, right: FirewallRule | None) -> Remark:
    """Return the remark on a firewall rule that is wrong, or in the wrong place."""
    if right is None:
        stray = "admits traffic that must be blocked" if rule.target == "ACCEPT" else "matches traffic that must work"
        verdict = f"which {stray}, so I delete it."
    elif right.iptables_words() == rule.iptables_words():
        verdict = "but below a rule that refuses the same traffic. The first match decides, so I move it up."
    elif rule.target == "DNAT":
        verdict = f"but the published service is at {right.to_address}, port {right.to_port}."
    elif rule.port and rule.port != right.port:
        verdict = f"but the service is on port {right.port}."
    elif rule.port != right.port:
        verdict = f"which admits every port, and not just the service's {right.port}. I narrow it."
    else:
        verdict = f"which admits more sources than {short(right.source)}. I narrow it."
    has = (f"{node} has ", _cite_rule(node, rule))
    return say(*has, f", {verdict}", otherwise=say(*has, ", which is wrong for this traffic."))


def _cite_rule(node: str, rule: FirewallRule) -> Citation:
    """Return the quotation of a firewall rule."""
    show = f"{node}: {rule.show()}"
    if rule.nft_table:
        return quote(show, start=rule.nft_words().replace("/32", ""))
    return quote(show, start=f"-A {rule.iptables_words()}")


def _of_missing(node: str, setting: BaseSetting) -> Remark | None:
    """Return the remark on a missing setting other than a route."""
    show = f"{node}: {setting.show()}"
    match setting:
        case Address(dev=dev, cidr=cidr):
            gone = absent(show, dev, cidr)
            in_parts = say(gone, f"{dev} lacks its assigned address, {_in_parts(setting)}.")
            return say(gone, f"{dev} lacks its assigned address, {cidr}.", otherwise=in_parts)
        case Sysctl(name=name, on=True) if "forward" in name:
            return _of_sysctl(node, setting.model_copy(update={"on": False}))
        case ChainPolicy(chain=chain, target="DROP"):
            why = "so all that no rule refuses gets through. It must drop what no rule admits"
            return say(shown(show, chain, "ACCEPT"), f"The policy of {node}'s {chain} chain is ACCEPT, {why}.")
        case FirewallRule():
            if setting.established:
                purpose = "accepts established connections, so replies are refused"
            elif setting.target == "MASQUERADE":
                purpose = "masquerades this traffic, so it leaves with a private address that no reply can reach"
            elif setting.target in ("ACCEPT", "DNAT"):
                purpose = "lets this traffic reach its service"
            else:
                purpose = "refuses what the other rules do not admit, so traffic that must be blocked gets through"
            return say(absent(show, start=_cite_rule(node, setting).start), f"{node} has no rule that {purpose}.")
    return None
