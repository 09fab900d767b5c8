"""A router's running configuration, as its daemons print it, and the values that are in effect in it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from netarena_gym.netmodel.addresses import covers, span

Context = tuple[str, ...]
"""The lines that enter a configuration mode, outermost first. A route map's entry is `route-map NAME SEQUENCE`."""

OSPF: Context = ("router ospf",)
BGP: Context = ("router bgp",)
IPV4: Context = (*BGP, "address-family ipv4 unicast")
KERNEL = "kernel"
"""The source of the links' MTUs and states, which are written as if they were one more daemon's configuration."""

_MODE = re.compile(r"(?:interface|router|address-family|vrf) .*")
_MAP_ENTRY = re.compile(r"route-map (\S+) (permit|deny) (\d+)")
_NO_SETTING = re.compile(r"!|end|exit(?:-\S+)?|Building configuration\.\.\.|Current configuration:|")


class Line(NamedTuple):
    """One setting of a router: a line of its running configuration, with the modes that the line stands in."""

    context: Context
    text: str


class DaemonConfig:
    """One daemon's running configuration, as lines by context."""

    def __init__(self, text: str = "") -> None:
        self.contexts: defaultdict[Context, list[str]] = defaultdict(list)
        for context, line in _lines(text):
            self.contexts[context].append(line)

    def settings(self) -> set[Line]:
        """Return every setting."""
        return {Line(context, text) for context, texts in self.contexts.items() for text in texts}

    def find(self, context: Context, pattern: str) -> list[re.Match[str]]:
        """Return a match for each line of a context that fits the whole pattern."""
        return [*filter(None, map(re.compile(pattern).fullmatch, self.contexts.get(context, ())))]


class RunningConfig:
    """One router's parsed running configuration, which tells the values that are in effect.

    Each daemon has its own copy of the route maps and lists, and the copies can differ.

    Args:
        sources: The configuration of each daemon by its name, and under `KERNEL` that of the links.
    """

    def __init__(self, sources: Mapping[str, DaemonConfig]) -> None:
        self.sources = sources
        self.kernel, self.ospfd, self.bgpd = (sources.get(name) or DaemonConfig() for name in (KERNEL, "ospfd", "bgpd"))

    def mtu(self, dev: str) -> int | None:
        """Return an interface's MTU, or None if the router has no interface of that name."""
        return next((int(match[1]) for match in self.kernel.find((f"interface {dev}",), r"mtu (\d+)")), None)

    def ospf_option(self, dev: str, address: str, pattern: str) -> re.Match[str] | None:
        """Return the line in effect on an interface that fits a pattern. One that names the address comes first."""
        context = (f"interface {dev}",)
        found = self.ospfd.find(context, f"{pattern} {re.escape(address)}") or self.ospfd.find(context, pattern)
        return found[0] if found and self.mtu(dev) else None

    def area(self, dev: str, address: str) -> int | None:
        """Return the OSPF area of an interface, or None if OSPF does not run on it."""
        if own := self.ospf_option(dev, address, r"ip ospf area (\S+)"):
            return _area_number(own[1])
        covering = [match for match in self.ospfd.find(OSPF, r"network (\S+) area (\S+)") if covers(match[1], address)]
        return _area_number(max(covering, key=lambda match: span(match[1])[1])[2]) if covering else None

    def area_options(self, area: int | None) -> list[str]:
        """Return what the `area` statements say of an area, such as `stub`."""
        statements = self.ospfd.find(OSPF, r"area ([\d.]+) (.*)")
        return [match[2] for match in statements if _area_number(match[1]) == area]

    def neighbours(self) -> list[str]:
        """Return the BGP neighbours: addresses, interfaces, and the peer groups that accept a range of addresses."""
        named = {match[1] for match in self.bgpd.find(BGP, r"neighbor (\S+) .*")}
        groups = {match[1] for match in self.bgpd.find(BGP, r"neighbor (\S+) peer-group")}
        listening = {match[1] for match in self.bgpd.find(BGP, r"bgp listen range \S+ peer-group (\S+)")}
        return sorted((named - groups) | listening)

    def neighbour_option(self, neighbour: str, pattern: str) -> re.Match[str] | None:
        """Return the line about a BGP neighbour, or else about its peer group, whose rest fits a pattern."""
        groups = self.bgpd.find(BGP, rf"neighbor {re.escape(neighbour)} (?:interface .*)?peer-group (\S+)")
        for name in (neighbour, *(group[1] for group in groups)):
            for context in (BGP, IPV4):
                if found := self.bgpd.find(context, f"neighbor {re.escape(name)} {pattern}"):
                    return found[0]
        return None


def _lines(text: str) -> Iterator[Line]:
    """Yield the settings in a daemon's output. Indentation gives the context, and entering a mode is no setting."""
    modes: list[tuple[int, str]] = []
    for printed in text.split("\n"):
        line, depth = printed.strip(), len(printed) - len(printed.lstrip(" "))
        if _NO_SETTING.fullmatch(line):
            continue
        modes = [mode for mode in modes if mode[0] < depth]
        context = tuple(name for _, name in modes)
        if entry := _MAP_ENTRY.fullmatch(line):  # Its action is a setting, which can change while its clauses stay.
            modes.append((depth, f"route-map {entry[1]} {entry[3]}"))
            yield Line((modes[-1][1],), entry[2])
        elif _MODE.fullmatch(line):
            modes.append((depth, re.sub(r"^router bgp \d+$", BGP[0], line)))
        else:
            yield Line(context, line)
            modes.append((depth, line))


def _area_number(text: str) -> int:
    """Return the number of an area that is written as `1` or as `0.0.0.1`."""
    return span(text)[0] if "." in text else int(text)
