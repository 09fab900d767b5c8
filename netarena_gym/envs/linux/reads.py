"""Saying in words what the commands that read a Linux node show."""

import re
from collections import defaultdict
from collections.abc import Iterable

from netarena_gym.core.plan import PlannedAction, listed, looking, say

_SUBJECTS = {
    "ip link | grep alias": "assigned addresses",
    "ip link": "interfaces",
    "ip -d link": "tunnels",
    "ip -br addr": "addresses",
    "ip -6 route": "IPv6 routes",
    "ip route show table": "policy routing table",
    "ip route": "routes",
    "ip rule": "routing rules",
    "ip neigh": "ARP entries",
    "ip -4 netconf": "forwarding sysctls",
    "iptables -t nat": "NAT rules",
    "iptables": "iptables rules",
    "ip6tables": "ip6tables rules",
    "nft ": "nftables rules",
    "tc qdisc": "queues",
    "sysctl net.ipv4.icmp_echo": "sysctl for pings",
    "sysctl net": "sysctls",
    "ss ": "listening ports",
    "conntrack -L": "tracked connections",
    "cat /etc/dnsmasq": "DNS records",
    "cat /etc/": "resolver files",
    "vtysh -c 'show running": "FRR configuration",
}
_PLAIN_READ = re.compile(
    r"[\w-]+: (?:ip (?:-br )?(?:link|addr|route|rule|neigh)|iptables(?: -t nat)? -S|nft (?:-a )?list ruleset(?: inet)?"
    r"|tc qdisc|ss -tuln)(?: \| grep [\w /-]+)?"
)


def annotated(action: str) -> PlannedAction:
    """Return an action that a user wrote. If it plainly only reads, it says what. Why it writes cannot be known."""
    lines = action.split("\n")
    if not all(map(_PLAIN_READ.fullmatch, lines)):
        return PlannedAction(action=action)
    return looking(lines, say(f"To see what could cause the symptoms, I read {reads_in_words(lines)}."))


def subjects(commands: Iterable[str]) -> str:
    """Return what some commands show, such as `addresses and routes`."""
    return listed((_subject(command) for command in commands), limit=8)


def reads_in_words(lines: Iterable[str]) -> str:
    """Return what lines of the form `node: command` read, such as `the routes of r0 and r1, and the queues of r2`."""
    nodes: defaultdict[str, list[str]] = defaultdict(list)
    for node, _, command in (line.partition(": ") for line in lines):
        nodes[_subject(command)].append(node)
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for subject, names in nodes.items():
        alike[listed(names)].append(subject)
    *first, last = (f"the {listed(things, limit=8)} of {names}" for names, things in alike.items())
    return f"{', '.join(first)}, and {last}" if first else last


def _subject(command: str) -> str:
    """Return what one command shows."""
    return next((subject for start, subject in _SUBJECTS.items() if command.startswith(start)), "settings")
