"""Reading from a node's firewall rules which ports and packet styles the probe should try.

Random probes would hardly find a firewall hole that is one port wide, or a rule that drops one size of packet.
"""

import re
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from netarena_gym.emulator.namespace import NetworkNamespace

_PORTS = re.compile(r"\b([sd])port ([^a-z]*)")
_DESTINATION = re.compile(r"daddr ([\d.]+) ")
_REFUSAL = re.compile(r"\b(drop|reject)\b")
_READS_SIZE_OR_CONTENT = re.compile(r"length|sport|u32|string|bpf|@")
_TRANSLATES = re.compile(r"\bnat\b")  # The type of chain that every kind of NAT needs.


class Suspicions(NamedTuple):
    """The ports and the properties of packets that a ruleset treats specially, and that the probe should try."""

    source_ports: list[int]
    target_ports: list[int]
    discriminates: bool
    """Whether the rules look at size, content or source port, so that two packets of one flow may fare differently."""
    translates: bool
    """Whether the rules do NAT."""


def list_rules(namespace: NetworkNamespace) -> str:
    """Return a node's whole ruleset, iptables' rules included, with numbers in place of names."""
    namespace.enter()
    return subprocess.run(["/bin/nft", "-nn", "list", "ruleset"], capture_output=True, errors="replace").stdout


def suspicions(rules: str, open_ports: set[tuple[str, int]]) -> Suspicions:
    """Return the ports that a ruleset singles out, and whether it reads packets' sizes or does NAT."""
    found = Suspicions([], [], bool(_READS_SIZE_OR_CONTENT.search(rules)), bool(_TRANSLATES.search(rules)))
    for line in rules.splitlines():
        destination = _DESTINATION.search(line)
        for end, listed in _PORTS.findall(line):
            for port in _worth_trying(listed, refused=bool(_REFUSAL.search(line))):
                if end == "s":
                    found.source_ports.append(port)
                elif not destination or (destination[1], port) not in open_ports:
                    found.target_ports.append(port)
    return found


def _worth_trying(listed: str, refused: bool) -> Iterator[int]:
    """Yield the ports that a rule lets through, and those on both sides of the end of a range."""
    steps = (-1, 0, 1) if re.search("[-<>!]", listed) else () if refused else (0,)
    for number in map(int, re.findall(r"\d{1,5}", listed)):
        yield from (number + step for step in steps if 0 < number + step < 65536)
