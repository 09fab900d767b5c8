"""Judging what the route maps and lists of a running configuration do with a route.

The simulator evaluates only the statements that tasks are made of, and an agent may write any. A clause that is not
understood here is taken to let the route through, so that no filter can be opened behind it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from netarena_gym.envs.dynamic_routing.audit.running import DaemonConfig
from netarena_gym.netmodel.addresses import ANYWHERE, contains, dotted, size, span, subnet_of

_PREFIX_ENTRY = re.compile(r"ip prefix-list (\S+) seq (\d+) (permit|deny) (any|[\d./]+)(?: ge (\d+))?(?: le (\d+))?")
_PLAIN_EXPRESSION = re.compile(r"(?:[\d^$_.|()]|\[0-9\]){0,80}")
_MAX_REPEATS = 3


class Advert(NamedTuple):
    """A made-up route, which is run through a filter to see whether the filter would pass it."""

    prefix: str
    community: str = ""
    path: str = ""
    """Its AS path."""


class ListEntry(NamedTuple):
    """An entry of a prefix list, which matches the prefixes within `prefix` whose lengths are in a range."""

    permits: bool
    prefix: str
    shortest: int
    longest: int

    @classmethod
    def of(cls, permits: bool, prefix: str, ge: int, le: int) -> "ListEntry":
        """Build an entry from FRR's `ge` and `le`, which are 0 when they are not given."""
        own = span(prefix)[1]
        return cls(permits, prefix, max(own, ge), le or (32 if ge else own))

    def matches(self, prefix: str) -> bool:
        """Return whether a prefix lies within the entry's, and has a length in its range."""
        return contains(self.prefix, prefix) and self.shortest <= span(prefix)[1] <= self.longest


class RouteMapEntry(NamedTuple):
    """An entry of a route map, with its `match` and `set` lines."""

    sequence: int
    permits: bool
    clauses: list[str]


class Filters:
    """Evaluates one daemon's route maps and lists, to tell which routes they let through.

    Attributes:
        prefix_lists: The entries of each prefix list, in order.
        route_maps: The entries of each route map, in order.
    """

    def __init__(self, config: DaemonConfig) -> None:
        self._config = config
        self.prefix_lists: dict[str, list[ListEntry]] = {
            match[1]: [] for match in config.find((), r"ip prefix-list (\S+) description .*")
        }
        for match in sorted(config.find((), _PREFIX_ENTRY.pattern), key=lambda match: int(match[2])):
            prefix, ge, le = (ANYWHERE, 0, 32) if match[4] == "any" else (match[4], match[5] or 0, match[6] or 0)
            entry = ListEntry.of(match[3] == "permit", prefix, int(ge), int(le))
            self.prefix_lists.setdefault(match[1], []).append(entry)
        self.route_maps: dict[str, list[RouteMapEntry]] = {}
        for context, lines in config.contexts.items():
            if len(context) == 1 and (header := re.fullmatch(r"route-map (\S+) (\d+)", context[0])):
                entries = self.route_maps.setdefault(header[1], [])
                entries.append(RouteMapEntry(int(header[2]), lines[0] == "permit", lines[1:]))
        for entries in self.route_maps.values():
            entries.sort()

    def is_listed(self, name: str, prefix: str) -> bool:
        """Return whether a prefix list permits a prefix. In FRR, one that has only a description permits all."""
        if name not in self.prefix_lists:
            return False
        entries = self.prefix_lists[name]
        return next((entry.permits for entry in entries if entry.matches(prefix)), not entries)

    def permitting(self, route_map: str, advert: Advert) -> list[RouteMapEntry]:
        """Return the entries of a route map that may be the one that lets a route through."""
        found = []
        for entry in self.route_maps.get(route_map, ()):
            matches = self.matches(entry, advert)
            if entry.permits and matches is not False:
                found.append(entry)
            if matches:
                break
        return found

    def matches(self, entry: RouteMapEntry, advert: Advert) -> bool | None:
        """Return whether an entry of a route map matches a route, or None if that cannot be told."""
        results = [self._clause(clause, advert) for clause in entry.clauses if clause.startswith("match ")]
        return False if False in results else None if None in results else True

    def telling_prefixes(self) -> Iterator[str]:
        """Yield prefixes at the edges of what each entry of a prefix list matches, on both sides of each edge."""
        for entry in {entry for entries in self.prefix_lists.values() for entry in entries}:
            first = span(subnet_of(entry.prefix))[0]
            after = first + size(entry.prefix)
            for address in (first - 1, first, after - 1, after):
                for length in {entry.shortest, entry.longest, min(32, entry.longest + 1)}:
                    yield subnet_of(f"{dotted(address % 2**32)}/{length}")

    def _clause(self, clause: str, advert: Advert) -> bool | None:
        """Return whether one `match` line holds for a route, or None if that cannot be told."""
        match clause.split():
            case ["match", "ip", "address", "prefix-list", name]:
                return self.is_listed(name, advert.prefix)
            case ["match", "community", name]:
                pattern = rf"bgp community-list (?:standard |expanded )?{re.escape(name)} seq \d+ (permit|deny) (.*)"
                entries = [(each[1], _has_community(each[2], advert)) for each in self._config.find((), pattern)]
            case ["match", "as-path", name]:
                pattern = rf"bgp as-path access-list {re.escape(name)} seq \d+ (permit|deny) (.*)"
                entries = [(each[1], _has_path(each[2], advert)) for each in self._config.find((), pattern)]
            case _:
                return None
        return next((holds and action == "permit" for action, holds in entries if holds is not False), False)


def _has_community(listed: str, advert: Advert) -> bool | None:
    """Return whether a route has the community that a list names, or None if the entry is not one plain community."""
    return listed == advert.community if re.fullmatch(r"\d+:\d+", listed) else None


def _has_path(expression: str, advert: Advert) -> bool | None:
    """Return whether a route's AS path fits an expression, or None if trying that could take long."""
    plain, repeats = re.subn(r"(?<![*+?(])[*+?]", "", expression)
    if repeats > _MAX_REPEATS or not _PLAIN_EXPRESSION.fullmatch(plain) or expression.count("|") > _MAX_REPEATS:
        return None
    try:
        return bool(re.search(expression.replace("_", r"(?:\b)"), advert.path))
    except re.error:
        return None
