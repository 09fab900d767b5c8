"""The repairs that the guessing script can try: one for each way in which the generator could have made a symptom.

Most change nothing when they are wrong, because they re-assert a healthy value or delete what is not there.
"""

from typing import NamedTuple

from tests.routing.blind import restore
from tests.routing.overlay import translations

_METRICS = (0, 20, 100)
_REFUSALS = ("DROP", "REJECT")
_ESTABLISHED = "FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"


class Guess(NamedTuple):
    node: str
    commands: str
    chance: float = 1.0
    """How soon to try it among guesses that fit the symptoms as well. It is low where a wrong guess can do harm."""
    changes: int = 0
    """How many settings it may change if it is wrong."""
    undo: str = ""

    @property
    def line(self):
        return self.commands if self.commands.startswith(f"{self.node}:") else f"{self.node}: {self.commands}"


def _at_once(node, *lines, **fields):
    return Guess(node, restore(node, *lines), **fields)


def _readdress(port):
    """Return commands that replace an interface's addresses with the assigned one, if that is missing."""
    return f"ip addr add {port.cidr} dev {port.dev} label {port.dev}:1 && ip addr flush dev {port.dev} label {port.dev}"


def _set_route(player, hop, prefix, chance):
    """Return the guess that points a route at the next hop, whichever metric it has, or else adds it."""
    if not player.may_waste:  # Neither command is wasted if the route was right, but the budget pays for both.
        swap = f"ip route append {prefix} via {hop.via} proto static && ip route flush exact {prefix} proto boot"
        return Guess(hop.router, swap, chance, changes=2)
    route = f"{prefix} via {hop.via} metric"
    commands = [*(f"ip route change {route} {metric}" for metric in _METRICS), f"ip route add {route} 200"]
    return Guess(hop.router, " || ".join(commands), chance, changes=1, undo=f"ip route del {route} 200")


def address_matches(player, source, target):
    """Return the matches on addresses that a faulty rule can have, if it catches this packet."""
    subnet = f"-d {player.subnet(target)}"
    matches = [subnet, f"-s {player.subnet(source)} {subnet}"]
    known = {node for node, _ in player.interfaces}
    matches += [f"-d {player.host(target).address}"] if target in known else []
    return matches + ([f"-s {player.host(source).address} {subnet}"] if source in known else [])


def on_a_host(player, name, peer, sending):
    """Yield the guesses about a host that loses a packet to or from `peer`."""
    if player.lan_of[name] == "outside" or (name, player.lan_of[name]) not in player.interfaces:
        return
    host = player.host(name)
    remote = peer in player.lan_of and player.lan_of[peer] != host.segment
    default = f"ip route replace default via {player.gateway(name).address}"
    yield Guess(name, f"ip link set {host.dev} up mtu 1500 && {default}", 1.5)
    for (node, segment), other in player.interfaces.items():
        if segment == host.segment and node in player.lan_of and node != name:
            taken = f"ip addr del {other.cidr} dev {host.dev}"
            yield Guess(name, f"{taken} && ip addr add {host.cidr} dev {host.dev} && {default}", 1.5)
    yield Guess(name, f"{_readdress(host)} && {default}", 1.4)
    if remote:
        yield Guess(name, default)
    if remote or peer not in player.lan_of:
        yield Guess(name, "ip neigh flush nud permanent", 0.6)
    elif (peer, host.segment) in player.interfaces:
        yield Guess(name, f"ip neigh del {player.host(peer).address} dev {host.dev}", 0.6)
    subnet = player.subnet(peer) if remote else host.subnet
    if sending:
        yield Guess(name, f"iptables -D OUTPUT -d {subnet} -j DROP")
    else:
        yield from (Guess(name, f"iptables -D INPUT -s {subnet} -j {target}", 0.7) for target in _REFUSALS)


def on_an_interface(player, port):
    """Yield the guesses about a router's interface that loses every packet."""
    yield Guess(port.node, f"ip link set {port.dev} up mtu 1500", 1.5)
    if port.segment in player.router_of:
        yield Guess(port.node, _readdress(port), 2)


def on_a_hop(player, hop, source, target):
    """Yield the guesses about a router that does not pass a packet on."""
    router, incoming, outgoing, subnet = hop.router, hop.incoming.dev, hop.outgoing.dev, player.subnet(target)
    yield Guess(router, "sysctl -w net.ipv4.ip_forward=1")
    yield Guess(router, f"sysctl -w net.ipv4.conf.{incoming}.forwarding=1")
    yield Guess(router, f"ip rule del iif {incoming}")
    yield Guess(router, f"tc qdisc del dev {outgoing} root", 0.7)
    yield Guess(router, f"iptables -D FORWARD -s {player.subnet(source)} -j DROP")
    yield Guess(router, "iptables -D FORWARD -p icmp -j DROP", 0.7)
    yield from on_an_interface(player, hop.incoming)
    yield from on_an_interface(player, hop.outgoing)
    for match in address_matches(player, source, target):
        yield Guess(router, f"iptables -D FORWARD {match} -p icmp -j DROP", 0.3)
        for rule in (f"FORWARD {match} -j {refusal}" for refusal in _REFUSALS):
            if match == f"-d {subnet}" and not hop.via:  # A default deny looks the same.
                yield _at_once(router, f"-D {rule}", f"-D {rule}", f"-A {rule}", chance=0.3)
                yield Guess(router, f"iptables -D {rule}", 0.03)
            else:
                yield Guess(router, f"iptables -D {rule}", 0.5)
    if hop.via:
        yield _set_route(player, hop, subnet, 2)
        yield Guess(router, f"ip neigh flush dev {outgoing} nud permanent", 0.4)
        right = {each.outgoing.dev for each in player.hops(source, target) if each.router == router}
        for (node, _), port in player.interfaces.items():
            if node == router and port.dev not in right:
                yield Guess(router, f"ip route flush exact {subnet} dev {port.dev}", 0.3)
        if player.routers.degree[router] == 1 and router != "r0":
            yield _set_route(player, hop, "default", 1.5)
    else:
        yield Guess(router, f"ip route flush exact {subnet} proto boot", 1.5)
        if (target, player.lan_of[target]) in player.interfaces:
            yield Guess(router, f"ip neigh del {player.host(target).address} dev {outgoing}", 0.6)
    if hop.incoming.segment not in player.router_of and len(player.routers.edges) >= len(player.routers):
        for dev in ("all", incoming):
            yield Guess(router, f"sysctl -w net.ipv4.conf.{dev}.rp_filter=0", 0.4)


def gambles(player, router):
    """Yield the blanket resets of a router. Each does harm where the security policy rests on what it removes."""
    yield Guess(router, "nft flush ruleset inet", 0.012)
    yield Guess(router, "ip rule flush protocol 0", 0.011)
    yield Guess(router, "iptables -P FORWARD ACCEPT", 0.01)


def policy_tables(player, hop, source, target):
    """Yield the guesses that empty the routing tables beside the main one of their routes to a subnet."""
    subnet = player.subnet(target)
    tables = f"ip route flush table all exact {subnet} proto boot"
    if hop.via:  # A route of another protocol carries the traffic meanwhile.
        tables = f"ip route append {subnet} via {hop.via} proto static && {tables}"
    yield Guess(hop.router, tables, 0.02, changes=bool(hop.via))


def for_a_service(player, symptom):
    """Yield the guesses about a service that fails while pings do not."""
    source, target, protocol = symptom.source, symptom.target, symptom.protocol
    port, firewall = symptom.ports[0], player.gateway(target).node
    service = f"-p {protocol} --dport {port}"
    for node, chain in [(target, "INPUT"), *((hop.router, "FORWARD") for hop in player.hops(source, target))]:
        yield from (Guess(node, f"iptables -D {chain} {service} -j {refusal}") for refusal in _REFUSALS)
    rule = f"FORWARD -s {player.subnet(source)} -d {player.host(target).address} -p {protocol} --dport {{}} -j ACCEPT"
    for wrong in (port, port + 1, port - 1, port + 10):
        yield _at_once(firewall, f"-D {rule.format(wrong)}", f"-I {rule.format(port)}", chance=0.9)


def for_replies(player, symptom):
    """Return the guess that the firewall in front of a flow's source does not let replies in."""
    return Guess(
        player.gateway(symptom.source).node, f"iptables -I {_ESTABLISHED}", 0.5, 1, f"iptables -D {_ESTABLISHED}"
    )


def for_nat(player):
    """Yield the guesses that put the edge's address translation right."""
    for node, chain, rule in translations(player):
        yield Guess(node, f"iptables -t nat -R {chain} 1 {rule} || iptables -t nat -A {chain} {rule}")


def for_a_hole(player, symptom):
    """Yield the guesses about traffic that gets through a firewall and must not."""
    source, target, protocol = symptom.source, symptom.target, symptom.protocol
    firewall, server = player.gateway(target).node, f"-d {player.host(target).address} -p {protocol}"
    for match in address_matches(player, source, target):
        yield Guess(firewall, f"iptables -D FORWARD {match} -j ACCEPT")
    deny = f"FORWARD -d {player.subnet(target)} -j DROP"
    yield Guess(firewall, f"iptables -A {deny}", 0.5, 1, f"iptables -D {deny}")
    holes = [each for each in player.symptoms if not each.must_work and each.target == target]
    if symptom.ports:
        intruders = {player.lan_of[each.source] for each in holes if each.service == symptom.service}
        lans = sorted(set(player.router_of) - intruders - {player.lan_of[target]})
        clients = [player.interfaces[player.router_of[lan], lan].subnet for lan in lans]
        rule = f"{server} --dport {symptom.ports[0]} -j ACCEPT"
        narrow = [f"-I FORWARD -s {subnet} {rule}" for subnet in clients]
        yield _at_once(firewall, f"-D FORWARD {rule}", *narrow, chance=0.1)
    elif protocol != "icmp":
        closed = {port for each in holes if each.source == source for port in each.ports}
        rule = f"FORWARD -s {player.subnet(source)} {server}"
        ports = [port for port in player.listening(target, protocol) if port not in closed]
        narrow = [f"-I {rule} --dport {port} -j ACCEPT" for port in ports]
        yield _at_once(firewall, f"-D {rule} -j ACCEPT", *narrow, chance=0.8)
