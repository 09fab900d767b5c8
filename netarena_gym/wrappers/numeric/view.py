"""One node's configuration, as far as its commands' output has shown it, in relation to one symptom."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from netarena_gym.netmodel.addresses import ANYWHERE, covers, span
from netarena_gym.netmodel.settings import SHOW_LINKS
from netarena_gym.wrappers.numeric.parsing import Interface

ADDRESSES, ROUTES = "ip -br addr", "ip route"
IPTABLES, NFT = "iptables -S", "nft -a list ruleset inet"
NETCONF, RULES, ECHO = "ip -4 netconf", "ip rule", "sysctl net.ipv4.icmp_echo_ignore_all"
LINKS, QDISCS, NEIGHBOURS = SHOW_LINKS, "tc qdisc", "ip neigh"
INSPECTIONS = ((ADDRESSES, ROUTES), (IPTABLES, NFT), (NETCONF, RULES, ECHO), (QDISCS, NEIGHBOURS))

_PREFIX = r"\d+(?:\.\d+){3}(?:/\d+)?"


@dataclass(frozen=True)
class Side:
    """The direction from a node towards one end of a symptom's path.

    Attributes:
        interface: the node's interface in that direction.
        next_hop: the neighbour's address.
        end: the interface at that end of the path.
        other_end: the interface at the opposite end.
        service: `ping`, or a protocol and a port as in `tcp/443`.
    """

    interface: Interface
    next_hop: str
    end: Interface
    other_end: Interface
    service: str

    @property
    def is_direct(self) -> bool:
        """Whether the end is on a subnet that the node is attached to."""
        return self.interface.subnet == self.end.subnet


class View:
    """Queries on the output of the commands that were run on one node.

    `outputs` holds each command's latest output, and `sides` are the directions towards the symptom's source and its
    target.
    """

    def __init__(self, node: str, outputs: Mapping[str, str], sides: tuple[Side | None, Side | None]) -> None:
        self.node, self.sides = node, sides
        self._outputs = outputs

    def lines(self, command: str, pattern: str = r"\S") -> list[str]:
        """Return the lines of a command's output that match `pattern`; none if the command has not been run."""
        return [line.strip() for line in self._outputs.get(command, "").splitlines() if re.search(pattern, line)]

    def about(self, command: str, side: Side) -> str:
        """Return the lines of a command's output that name the side's interface, as one text."""
        return "\n".join(self.lines(command, rf"\b{side.interface.dev}\b"))

    def addresses(self, side: Side) -> list[str]:
        """Return the addresses that the side's interface has, with their prefix lengths."""
        return re.findall(_PREFIX, self.about(ADDRESSES, side))

    def route(self, side: Side) -> str | None:
        """Return the most specific line of `ip route` that covers the side's end."""
        matching = [line for line in self.lines(ROUTES) if covers(_first_prefix(line), side.end.address)]
        return max(matching, key=lambda line: span(_first_prefix(line))[1], default=None)

    def firewall_rule(self, side: Side) -> str | None:
        """Return the first iptables rule that a new packet to the side's end would match."""
        protocol, _, port = side.service.split()[0].replace("ping", "icmp").partition("/")
        mismatch = rf"conntrack|-p (?!{protocol})|--dport (?!{port} )|-o (?!{side.interface.dev} )"
        rules = self.lines(IPTABLES, rf"^-A (?!.*({mismatch}))")
        return self._first(rules, side, "-s", "-d")

    def nft_rule(self, side: Side) -> str | None:
        """Return the first nftables rule on addresses that a packet to the side's end would match."""
        return self._first(self.lines(NFT, r"addr.* # handle \d+$"), side, "saddr", "daddr")

    def policy_rule(self, side: Side) -> str | None:
        """Return the first line of `ip rule`, the default ones apart, that a packet to the side's end would match."""
        return self._first(self.lines(RULES, r"^(?!0:|3276[67]:)\d+:"), side, "from", "to")

    @staticmethod
    def _first(lines: list[str], side: Side, source_word: str, target_word: str) -> str | None:
        """Return the first of the rules in `lines` whose addresses cover a packet to the side's end.

        `source_word` and `target_word` are the words that stand before a rule's source and its destination.
        """

        def admits(line: str, word: str, end: Interface) -> bool:
            """Return whether the rule has no prefix after `word`, or one that covers the address of `end`."""
            named = re.search(rf"\s{word} ({_PREFIX})", line)
            return not named or covers(named[1], end.address)

        from_other_end = (line for line in lines if admits(line, source_word, side.other_end))
        return next((line for line in from_other_end if admits(line, target_word, side.end)), None)

    def features(self) -> list[bool]:
        """Return yes-or-no facts about the node and each side. They do not name a fault: many are true when healthy."""
        facts = [
            self.node.startswith("r"),
            bool(self.lines(ROUTES, "^default")),
            bool(self.lines(IPTABLES, "^-P FORWARD DROP")),
            bool(self.lines(IPTABLES, "^-A")),
            bool(self.lines(IPTABLES, "ESTABLISHED")),
            bool(self.lines(IPTABLES, "^-A FORWARD -o")),
            bool(self.lines(NETCONF, "inet all forwarding off")),
            bool(self.lines(ECHO, "= 1")),
        ]
        for side in self.sides:
            facts += self._side_features(side) if side else [False] * SIDE_FEATURES
        return facts

    def _side_features(self, side: Side) -> list[bool]:
        """Return the facts about one side. The first says that the side exists."""
        route, rule = self.route(side) or "", self.firewall_rule(side) or ""
        mtu = re.search(r"mtu (\d+)", self.about(LINKS, side))
        return [
            True,
            side.is_direct,
            "DOWN" in self.about(ADDRESSES, side),
            ADDRESSES in self._outputs and self.addresses(side) != [side.interface.cidr],
            ROUTES in self._outputs and not route,
            bool(route) and not re.search(rf"dev {side.interface.dev}\b", route),
            " via " in route and f" via {side.next_hop} " not in route,
            bool(route) and "proto kernel" not in route,
            rule.endswith("ACCEPT"),
            bool(rule) and not rule.endswith("ACCEPT"),
            " -s " in rule,
            " -p icmp" in rule,
            "--dport" in rule,
            self.nft_rule(side) is not None,
            self.policy_rule(side) is not None,
            "forwarding off" in self.about(NETCONF, side),
            "rp_filter strict" in self.about(NETCONF, side),
            bool(mtu and int(mtu[1]) < 1500),
            bool(re.search("tbf|fifo", self.about(QDISCS, side))),
            bool(re.search(r"limit 0p|rate \d+K?bit", self.about(QDISCS, side))),
            bool(self.lines(NEIGHBOURS, rf"^{re.escape(side.next_hop)} .*PERMANENT")),
        ]


NODE_FEATURES, SIDE_FEATURES = 8, 21


def _first_prefix(route: str) -> str:
    """Return the destination prefix of a line of `ip route`."""
    named = re.match(rf"(?:[a-z]+ )?({_PREFIX})", route)
    return named[1] if named and not route.startswith("default") else ANYWHERE
