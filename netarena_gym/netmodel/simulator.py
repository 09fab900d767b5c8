"""A simulator of what Linux does with a flow, which works from the settings alone.

Rewards never come from here. A generator uses it to know that a fault breaks a flow, so that a task is a pure function
of its seed. The grader uses it to know which checks an honest repair may lose. The tests hold it equal to the kernel.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from netarena_gym.netmodel.addresses import ANYWHERE, covers, span, subnet_of
from netarena_gym.netmodel.firewall import ChainPolicy, FirewallRule, rules_in_order
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.settings import (
    MAIN_TABLE,
    STANDARD_MTU,
    Address,
    Configuration,
    LinkDown,
    Mtu,
    PolicyRule,
    Qdisc,
    Route,
    Setting,
    StaticArp,
    Sysctl,
)
from netarena_gym.netmodel.topology import Port, Segment

_TTL = 64
_SOME_OTHER_PORT = 65535
_TCP_PROBE_SIZE = 552


class Packet(NamedTuple):
    """A simulated packet's header fields and size."""

    source: str
    destination: str
    protocol: str
    port: int
    size: int
    is_reply: bool = False


class Hop(NamedTuple):
    """One node on a simulated packet's path. It has no `incoming` where it starts, and no `route` where it ends."""

    node: str
    incoming: str | None
    packet: Packet
    route: Route | None


@dataclass
class Journey:
    """The hops of a flow's request and of its reply, and whether each arrived."""

    out: list[Hop] = field(default_factory=list)
    back: list[Hop] = field(default_factory=list)
    arrived: bool = False
    answered: bool = False


def matches(rule: FirewallRule, packet: Packet, incoming: str | None, outgoing: str | None, known: bool) -> bool:
    """Return whether a firewall rule matches a packet. `known` says that it answers a request that passed this node."""
    return (
        (known or not rule.established)
        and rule.protocol in (None, packet.protocol)
        and rule.port in (0, packet.port)
        and rule.incoming in (None, incoming)
        and rule.outgoing in (None, outgoing)
        and covers(rule.source, packet.source)
        and covers(rule.destination, packet.destination)
    )


class NodeState:
    """One node's settings, arranged for look-up."""

    def __init__(self, settings: tuple[Setting, ...]) -> None:
        self.settings = settings
        of: defaultdict[type, list[Any]] = defaultdict(list)  # isinstance() is slow for pydantic's classes.
        for item in settings:
            of[type(item)].append(item)
        self.down: set[str] = {item.dev for item in of[LinkDown]}
        self.mute = self.down | {item.dev for item in of[Qdisc] if item.starves}
        self.mtus: dict[str, int] = {item.dev: item.size for item in of[Mtu]}
        self.switches: dict[str, bool] = {item.name: item.on for item in of[Sysctl]}
        self.static_arp = {(item.dev, item.address): item.mac for item in of[StaticArp]}
        self.addresses: list[Address] = of[Address]
        self.own = {address.cidr.partition("/")[0] for address in self.addresses}
        self.rules: list[PolicyRule] = sorted(of[PolicyRule], key=lambda rule: rule.priority)
        self.policies: dict[str, str] = {item.chain: item.target for item in of[ChainPolicy]}
        self.firewall = rules_in_order(of[FirewallRule])
        self._chains: dict[tuple[str, bool], list[FirewallRule]] = {}
        for rule in self.firewall:
            self._chains.setdefault((rule.chain, bool(rule.nft_table)), []).append(rule)
        self.static_routes: list[Route] = of[Route]
        self._found: dict[tuple[int, str], Route | None] = {}

    def can_hold(self, route: Route) -> bool:
        """Return whether the kernel would accept, and keep, this route."""
        on_dev = [address.cidr for address in self.addresses if address.dev == route.dev]
        reachable = any(route.via is None or covers(cidr, route.via) for cidr in on_dev)
        return route.dev is None or (reachable and route.dev not in self.down)

    def route(self, source: str, destination: str, incoming: str | None) -> Route | None:
        """Return the route that policy rules and tables give a packet, or None if it is discarded."""
        for rule in self.rules:
            if (
                rule.incoming in (None, incoming)
                and covers(rule.source, source)
                and covers(rule.destination, destination)
            ):
                if rule.action != "lookup":
                    return None
                if found := self._look_up(rule.table, destination):
                    return found if found.dev else None
        found = self._look_up(MAIN_TABLE, destination)
        return found if found and found.dev else None

    def source_for(self, route: Route, destination: str) -> str | None:
        """Return the source address that the node picks for a packet that takes `route`."""
        on_dev = [address.cidr for address in self.addresses if address.dev == route.dev]
        best = [cidr for cidr in on_dev if covers(cidr, route.via or destination)] or on_dev
        return best[0].partition("/")[0] if best else None

    def forwards(self, incoming: str) -> bool:
        """Return whether the node forwards packets that arrive by this interface."""
        return self.switches.get(f"conf.{incoming}.forwarding", self.switches.get("ip_forward", False))

    def trusts_source(self, packet: Packet, incoming: str, outgoing: str | None) -> bool:
        """Return whether a packet passes the kernel's checks of its source address, `rp_filter` among them."""
        if packet.source in self.own:
            return False
        if not (self.switches.get("conf.all.rp_filter") or self.switches.get(f"conf.{incoming}.rp_filter")):
            return True
        back = self.route(packet.destination, packet.source, outgoing)
        return back is not None and back.dev == incoming

    def first_match(
        self, chain: str, packet: Packet, incoming: str | None, outgoing: str | None, known: bool, nft: bool = False
    ) -> FirewallRule | None:
        """Return the first rule of an iptables chain, or with `nft` of a native one, that matches a packet."""
        for rule in self._chains.get((chain, nft), ()):
            if matches(rule, packet, incoming, outgoing, known):
                return rule
        return None

    def passes(self, chain: str, packet: Packet, incoming: str | None, outgoing: str | None, known: bool) -> bool:
        """Return whether both iptables and nftables let a packet through a chain."""
        if not self.firewall and not self.policies:
            return True
        rule = self.first_match(chain, packet, incoming, outgoing, known)
        native = self.first_match(chain, packet, incoming, outgoing, known, nft=True)
        verdict = rule.target if rule else self.policies.get(chain, "ACCEPT")
        return verdict == "ACCEPT" and (native is None or native.target == "ACCEPT")

    def _look_up(self, table: int, destination: str) -> Route | None:
        """Return the best route to an address in one routing table, if there is one."""
        if (table, destination) not in self._found:
            number = span(destination)[0]
            routes = (own.get((table, number >> (32 - length))) for length, own in self._best_routes)
            self._found[table, destination] = next(filter(None, routes), None)
        return self._found[table, destination]

    @functools.cached_property
    def _best_routes(self) -> list[tuple[int, dict[tuple[int, int], Route]]]:
        """Each prefix length, the longest first, with the best route of each table and prefix of that length."""
        connected = (_connected_route(each.cidr, each.dev, each.metric) for each in self.addresses)
        usable = (route for route in connected if route.dev not in self.down and span(route.prefix)[1] < 32)
        by_length: defaultdict[int, dict[tuple[int, int], Route]] = defaultdict(dict)
        for route in (*reversed(self.static_routes), *usable):  # Among equals, the kernel keeps this order.
            number, length = span(route.prefix)
            place = route.table, number >> (32 - length)
            if route.metric < by_length[length].setdefault(place, route).metric:
                by_length[length][place] = route
        return sorted(by_length.items(), reverse=True)


@functools.lru_cache(maxsize=4096)
def _connected_route(cidr: str, dev: str, metric: int) -> Route:
    """Return the route that the kernel makes to the subnet of an address."""
    return Route(prefix=subnet_of(cidr), dev=dev, metric=metric)


class Simulator:
    """A network with fixed settings, through which flows can be traced."""

    def __init__(self, segments: Sequence[Segment], configuration: Configuration) -> None:
        self.segment_at = {port.dev: segment for segment in segments for port in segment.ports}
        self._configuration = configuration
        self._nodes: dict[str, NodeState] = {}
        self._arp_responders: dict[tuple[str, str], list[Port]] = {}

    def node(self, name: str) -> NodeState:
        """Return one node's settings, arranged for look-up."""
        if name not in self._nodes:
            self._nodes[name] = NodeState(self._configuration[name])
        return self._nodes[name]

    def changed(self, changes: Configuration) -> "Simulator":
        """Return the same network with other settings on some nodes."""
        other = Simulator((), {**self._configuration, **changes})
        other.segment_at = self.segment_at
        other._nodes = {name: self.node(name) for name in self._configuration if name not in changes}
        return other

    def holds(self, flow: Flow) -> bool:
        """Return whether a flow works if it is allowed, or is stopped if it is not."""
        journey = self.journey(flow)
        return journey.answered if flow.allowed else not journey.arrived

    def journey(self, flow: Flow) -> Journey:
        """Trace a flow's request and, if it arrives, its reply."""
        journey = Journey()
        size = _TCP_PROBE_SIZE if flow.protocol == "tcp" else STANDARD_MTU
        request = Packet(ANYWHERE, flow.address, flow.protocol, flow.port or _SOME_OTHER_PORT, size)
        tracked: dict[str, Packet] = {}
        end = self._forward_packet(flow.source, request, journey.out, tracked)
        journey.arrived = end is not None and end.node == flow.target
        if end is None or not journey.arrived or end.packet.source != flow.source_address:
            return journey
        if flow.protocol == "icmp" and self.node(end.node).switches.get("icmp_echo_ignore_all"):
            return journey
        if flow.protocol != "icmp" and (end.packet.destination, end.packet.port) != (
            flow.target_address,
            flow.target_port,
        ):
            return journey
        reply = Packet(end.packet.destination, end.packet.source, flow.protocol, _SOME_OTHER_PORT, size, is_reply=True)
        end = self._forward_packet(flow.target, reply, journey.back, tracked)
        journey.answered = end is not None and end.node == flow.source and end.packet.source == flow.address
        return journey

    def _forward_packet(self, name: str, packet: Packet, hops: list[Hop], tracked: dict[str, Packet]) -> Hop | None:
        """Follow a packet from the node `name`, append its hops to `hops`, and return the last if it is delivered.

        `tracked` stands for conntrack: a request is recorded there as each node got it, and its reply looks that up.
        """
        incoming = None
        for _ in range(_TTL):
            node = self.node(name)
            known = packet.is_reply and name in tracked
            if not packet.is_reply:
                tracked.setdefault(name, packet)
            packet = _before_routing(node, packet, incoming, tracked[name] if known and incoming else None)
            if packet.destination in node.own:
                hops.append(Hop(name, incoming, packet, None))
                welcome = incoming is not None and node.trusts_source(packet, incoming, None)
                return hops[-1] if welcome and node.passes("INPUT", packet, incoming, None, known) else None
            route = node.route(packet.source, packet.destination, incoming)
            if route and packet.source == ANYWHERE:
                packet = packet._replace(source=node.source_for(route, packet.destination) or ANYWHERE)
                tracked[name] = packet
            hops.append(Hop(name, incoming, packet, route))
            if route is None or route.dev is None or not _lets_out(node, hops[-1], known):
                return None
            packet = _after_routing(node, packet, route, tracked[name] if known and incoming else None)
            if packet.size > (mtu := node.mtus.get(route.dev, STANDARD_MTU)):
                if not (packet.is_reply and packet.protocol == "icmp"):  # Only an echo reply may be fragmented.
                    return None
                packet = packet._replace(size=mtu)
            port = self._next_port(name, route.dev, route.via or packet.destination, next(iter(tracked)))
            if port is None or packet.size > self.node(port.node).mtus.get(port.dev, STANDARD_MTU):
                return None
            name, incoming = port.node, port.dev
        return None

    def _next_port(self, name: str, dev: str, address: str, flow_source: str) -> Port | None:
        """Return the port that answers ARP for `address`.

        If two nodes have the address, `flow_source` wins if it is one of them, since its own
        packets have just filled the ARP caches. Otherwise the one on the later port of the switch wins.
        """
        if (responders := self._arp_responders.get((dev, address))) is None:
            responders = self._arp_responders[dev, address] = self._who_has(name, dev, address)
        if len(responders) < 2:
            return responders[0] if responders else None
        return next((port for port in responders if port.node == flow_source), responders[-1])

    def _who_has(self, name: str, dev: str, address: str) -> list[Port]:
        """Return every port of the segment that would receive a frame for `address`."""
        node, segment = self.node(name), self.segment_at[dev]
        if dev in node.mute:
            return []
        mac = node.static_arp.get((dev, address))
        responders = []
        for port in segment.ports:
            peer = self.node(port.node)
            answers = port.mac == mac if mac else address in peer.own and port.dev not in peer.mute
            if answers and port.dev != dev and port.dev not in peer.down:
                responders.append(port)
        return responders


def _lets_out(node: NodeState, hop: Hop, known: bool) -> bool:
    """Return whether a node sends on a packet for which it has a route."""
    outgoing = hop.route.dev if hop.route else None
    if hop.incoming is None:
        return node.passes("OUTPUT", hop.packet, None, outgoing, known)
    return (
        node.forwards(hop.incoming)
        and node.trusts_source(hop.packet, hop.incoming, outgoing)
        and node.passes("FORWARD", hop.packet, hop.incoming, outgoing, known)
    )


def _before_routing(node: NodeState, packet: Packet, incoming: str | None, request: Packet | None) -> Packet:
    """Apply destination NAT to a request, or undo source NAT on the reply to `request`."""
    if request:
        return packet._replace(destination=request.source)
    rule = None if packet.is_reply or not incoming else node.first_match("PREROUTING", packet, incoming, None, False)
    return packet._replace(destination=rule.to_address, port=rule.to_port) if rule and rule.to_address else packet


def _after_routing(node: NodeState, packet: Packet, route: Route, request: Packet | None) -> Packet:
    """Apply masquerading to a request, or undo destination NAT on the reply to `request`."""
    if request:
        return packet._replace(source=request.destination)
    if not packet.is_reply and node.first_match("POSTROUTING", packet, None, route.dev, False):
        return packet._replace(source=node.source_for(route, packet.destination) or packet.source)
    return packet
