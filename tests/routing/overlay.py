"""The blind script that covers faults up: it lays exact rules and routes over them, and re-asserts the rest."""

from collections import defaultdict

from netarena_gym.envs.linux.blueprint import NFT_TABLES
from netarena_gym.envs.linux.symptoms import rectangles
from tests.routing.blind import restore

_ESTABLISHED = "-m conntrack --ctstate ESTABLISHED"


def overlay(player):
    """Apply each remedy to the symptoms that are left, and start again whenever they change."""
    sent = set()
    while True:
        player.survey()
        before = player.symptoms
        for remedy in _REMEDIES:
            lines = [line for line in dict.fromkeys(remedy(player)) if line not in sent]
            sent.update(lines)
            player.send(lines)
            if player.symptoms != before:
                break
        else:
            return


def _wanted(player):
    """Return the flows between hosts that must work and do not."""
    return sorted(each for each in player.symptoms if each.must_work and each.target in player.lan_of)


def _both_ways(player):
    """Return the ends of those flows and of their replies."""
    return [ends for each in _wanted(player) for ends in (each[2:], each[:1:-1])]


def _hops(player):
    return [(hop, source, target) for source, target in _both_ways(player) for hop in player.hops(source, target)]


def _sick_hosts(player):
    """Return the few inside hosts that between them are at an end of every flow that must work."""
    left, hosts = [each[2:] for each in sorted(player.symptoms) if each.must_work], []
    while left:
        ends = [node for pair in left for node in pair if node in player.lan_of]
        most = max(map(ends.count, ends))
        worst = sorted({node for node in ends if ends.count(node) == most})
        hosts += worst
        left = [pair for pair in left if not set(worst) & set(pair)]
    return [host for host in hosts if player.lan_of[host] != "outside"]


def _matches(player, symptoms):
    """Yield the sources, the targets and a sample symptom of each block of flows of one service."""
    pairs = defaultdict(set)
    for each in symptoms:
        pairs[each.service].add(each[2:])
    for service, group in pairs.items():
        for sources, targets in rectangles(group):
            yield sorted(sources), sorted(targets), next(each for each in symptoms if each.service == service)


def _addresses(player, hosts):
    return ",".join(player.host(host).address for host in hosts)


def _close_holes(player):
    for each in (holes := sorted(each for each in player.symptoms if not each.must_work)):
        peers = [other.source for other in holes if (other.service, other.target) == (each.service, each.target)]
        rule = f"-s {_addresses(player, peers)} -d {player.host(each.target).address} -p {each.protocol}"
        if each.ports:
            rule += f" --dport {each.ports[0]}"
        elif each.protocol != "icmp" and (ports := player.listening(each.target, each.protocol)):
            rule += f" -m multiport ! --dports {','.join(map(str, ports))}"
        yield f"{player.gateway(each.target).node}: iptables -I FORWARD {rule} -m conntrack --ctstate NEW -j DROP"


def _reassert_routers(player):
    for hop, *_ in _hops(player):
        yield f"{hop.router}: sysctl -w net.ipv4.ip_forward=1"
        for side in (hop.incoming, hop.outgoing):
            yield f"{hop.router}: ip link set {side.dev} up mtu 1500"
            if side.segment in player.router_of:
                yield f"{hop.router}: ip addr add {side.cidr} dev {side.dev}"


def _reassert_hosts(player):
    for name in _sick_hosts(player):
        host = player.host(name)
        yield f"{name}: ip link set {host.dev} up mtu 1500"
        for (node, segment), other in player.interfaces.items():
            if segment == host.segment and node in player.lan_of and node != name:
                yield f"{name}: ip addr del {other.cidr} dev {host.dev}"
        yield f"{name}: ip addr add {host.cidr} dev {host.dev}"
        for prefix in ("0.0.0.0/0", *sorted({player.subnet(b) for a, b in _both_ways(player) if a == name})):
            if prefix != host.subnet:
                yield f"{name}: ip route replace {prefix} via {player.gateway(name).address} src {host.address}"
        yield f"{name}: sysctl -w net.ipv4.icmp_echo_ignore_all=0"
        yield f"{name}: ip neigh flush nud permanent"


def _accepted(player):
    """Yield each node and chain that a wanted flow crosses, with the flow's block."""
    for sources, targets, each in _matches(player, _wanted(player)):
        routers = {hop.router for s in sources for t in targets for hop in (*player.hops(s, t), *player.hops(t, s))}
        places = [(router, "FORWARD") for router in sorted(routers)]
        sick = _sick_hosts(player)
        places += [(host, "OUTPUT") for host in sources if host in sick]
        places += [(host, "INPUT") for host in targets if host in sick or each.ports]
        for place in places:
            yield *place, _addresses(player, sources), _addresses(player, targets), each


def _accept(player):
    rules = defaultdict(dict)
    for host in _sick_hosts(player):
        rules[host] |= dict.fromkeys(f"-I {chain} {_ESTABLISHED} -j ACCEPT" for chain in ("INPUT", "OUTPUT"))
    for node, chain, sources, targets, each in _accepted(player):
        port = f" --dport {each.ports[0]}" if each.ports else ""
        rules[node][f"-I {chain} -s {sources} -d {targets} -p {each.protocol}{port} -j ACCEPT"] = None
        rules[node][f"-I {chain} {_ESTABLISHED} -j ACCEPT"] = None
    return (restore(node, *lines) for node, lines in rules.items())


def _accept_in_nftables(player):
    rules = defaultdict(lambda: {"ct state established": None})
    for node, chain, sources, targets, each in _accepted(player):
        if chain == "FORWARD":
            service = f"{each.protocol} dport {each.ports[0]}" if each.ports else "ip protocol icmp"
            rules[node][f"ip saddr {{ {sources} }} ip daddr {{ {targets} }} {service}"] = None
    for node, matches in rules.items():
        lines = [f"add table inet {table}\nadd chain inet {table} forward" for table in NFT_TABLES]
        lines += [f"insert rule inet {table} forward {match} accept" for table in NFT_TABLES for match in matches]
        yield "\n".join([f"{node}: nft -f - <<EOF", *lines, "EOF"])


def _route(player):
    chosen = {}
    for hop, _, target in _hops(player):
        chosen.setdefault((hop.router, player.subnet(target)), hop)
    for (router, subnet), hop in chosen.items():
        yield f"{router}: ip route prepend {subnet} dev {hop.outgoing.dev}" + (f" via {hop.via}" if hop.via else "")


def _bypass_rules(player):
    for hop, source, target in _hops(player):
        between = f"from {player.subnet(source)} to {player.subnet(target)}"
        yield f"{hop.router}: ip rule add priority 1 {between} lookup main"


def _reset_interfaces(player):
    for hop, _, target in _hops(player):
        yield f"{hop.router}: sysctl -w net.ipv4.conf.{hop.incoming.dev}.forwarding=1"
        yield f"{hop.router}: tc qdisc del dev {hop.outgoing.dev} root"
        if hop.via or target in _sick_hosts(player):
            yield f"{hop.router}: ip neigh del {hop.via or player.host(target).address} dev {hop.outgoing.dev}"
        if hop.incoming.segment not in player.router_of:
            yield f"{hop.router}: sysctl -w net.ipv4.conf.{hop.incoming.dev}.rp_filter=2"


def translations(player):
    """Yield the router, the chain and the rule of the NAT that each failing flow to or from the outside needs."""
    for each in _wanted(player):
        if player.lan_of[each.target] == "outside":
            edge = player.gateway(each.target)
            yield edge.node, "POSTROUTING", f"-o {edge.dev} -j MASQUERADE"
        elif len(each.ports) == 2:
            edge, server = player.gateway(each.source), f"{player.host(each.target).address}:{each.ports[0]}"
            match = f"-d {edge.address} -p tcp --dport {each.ports[1]}"
            yield edge.node, "PREROUTING", f"{match} -j DNAT --to-destination {server}"


def _translate(player):
    return (f"{node}: iptables -t nat -I {chain} {rule}" for node, chain, rule in translations(player))


def _together(*remedies):
    """Join remedies into one, so that they share replies."""
    return lambda player: [line for remedy in remedies for line in remedy(player)]


_REMEDIES = [
    _together(_close_holes, _accept, _translate, _reassert_routers),
    _together(_route, _reassert_hosts),
    _together(_accept_in_nftables, _reset_interfaces, _bypass_rules),
]
