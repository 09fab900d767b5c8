"""The tests that rules and routes make of a packet's header, and the classes of traffic that they tell apart."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum, auto
from socket import IPPROTO_GRE, IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP
from typing import NamedTuple

ECHO_REQUEST = 0x0800
"""The `SOURCE_PORT` of a ping: type 8, code 0."""


class HeaderField(IntEnum):
    """A header field. The ports are the first four bytes after the IP header, so for ICMP one is its type and code."""

    SOURCE = auto()
    DESTINATION = auto()
    PROTOCOL = auto()
    SOURCE_PORT = auto()
    PORT = auto()


ADDRESS_FIELDS = (HeaderField.SOURCE, HeaderField.DESTINATION)


class Predicate(NamedTuple):
    """A test of whether one field lies in an interval."""

    field: HeaderField
    low: int
    high: int
    required: bool = True
    """Whether its rule does nothing to a packet outside the interval. If not, the test only tells packets apart."""

    def holds(self, value: int) -> bool:
        """Return whether a value of the field lies in the interval."""
        return self.low <= value <= self.high


Match = tuple[Predicate, ...]
"""The tests of one rule or route. One with none applies to every packet."""

_OPPOSITE = {
    HeaderField.SOURCE: HeaderField.DESTINATION,
    HeaderField.DESTINATION: HeaderField.SOURCE,
    HeaderField.SOURCE_PORT: HeaderField.PORT,
    HeaderField.PORT: HeaderField.SOURCE_PORT,
}
_PROTOCOLS, _PORTS, _ICMP_TYPES = [range(1, 255)], [range(1, 65536)], [range(65536)]
# Destination unreachable; then time exceeded and parameter problem.
_ICMP_ERRORS, _PORT_UNREACHABLE = [range(0x0300, 0x0400), range(0x0B00, 0x0D00)], 0x0303
OTHER_PROTOCOL = 253  # Set aside for experiments, so no kernel handles it.
USUAL_SOURCE_PORT, USUAL_PORT = 61001, 29001  # Neither is in the range that the kernel picks ports from.


def first_word(protocol: int, source_port: int) -> int:
    """Return a probe's first two bytes after the IP header. In GRE, they must say version 0, or it is not tracked."""
    return source_port & ~7 if protocol == IPPROTO_GRE else source_port


def prefix(field: HeaderField, address: bytes, length: int, required: bool = True) -> Predicate:
    """Return the test of whether an address field lies within a prefix."""
    hosts = (1 << (32 - length)) - 1
    number = int.from_bytes(address)
    return Predicate(field, number & ~hosts, number | hosts, required)


def mirrored(match: Match) -> Match:
    """Return the match of the requests whose replies meet `match`."""
    return tuple(test._replace(field=_OPPOSITE.get(test.field, test.field)) for test in match)


def admits(match: Match, field: HeaderField, value: int) -> bool:
    """Return whether a match can apply to a packet that has this value in this field."""
    return all(test.holds(value) for test in match if test.required and test.field is field)


def representatives(matches: Iterable[Match], field: HeaderField, domain: Sequence[range], usual: int) -> list[int]:
    """Return one value of a field for each set of values in `domain` that the matches cannot tell apart."""
    intervals = {(test.low, test.high) for match in matches for test in match if test.field is field}
    edges = sorted({*(part.start for part in domain), *(edge for low, high in intervals for edge in (low, high + 1))})
    classes: dict[tuple[bool, ...], int] = {}
    for value in (usual, *edges):
        if any(value in part for part in domain):
            classes.setdefault(tuple(low <= value <= high for low, high in intervals), value)
    return list(classes.values())


def icmp_errors(matches: Iterable[Match]) -> list[int]:
    """Return a `type << 8 | code` for each class of ICMP errors that the matches tell apart."""
    about_icmp = [match for match in matches if admits(match, HeaderField.PROTOCOL, IPPROTO_ICMP)]
    # An error is a reply, so the matches that it meets have been mirrored.
    return representatives(map(mirrored, about_icmp), HeaderField.SOURCE_PORT, _ICMP_ERRORS, _PORT_UNREACHABLE)


def services(matches: Sequence[Match], *wanted: Sequence[Match]) -> Iterator[tuple[int, int, int]]:
    """Yield a protocol, a source port and a port for each class of traffic that `matches` tell apart.

    A class is left out unless some match of each list in `wanted` can apply to it.
    """
    tested = [
        *matches,
        *([(Predicate(HeaderField.PROTOCOL, each, each),) for each in (IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP)]),
    ]
    for protocol in representatives(tested, HeaderField.PROTOCOL, _PROTOCOLS, OTHER_PROTOCOL):
        groups = _narrowed([matches, *wanted], HeaderField.PROTOCOL, protocol)
        if not all(groups[1:]):
            continue
        if protocol == IPPROTO_ICMP:  # A ping's reply has another type, so a type rules no match out.
            pings = (Predicate(HeaderField.SOURCE_PORT, ECHO_REQUEST, ECHO_REQUEST),)
            tests_types = any(test.field is HeaderField.SOURCE_PORT for match in groups[0] for test in match)
            types = representatives([*groups[0], pings], HeaderField.SOURCE_PORT, _ICMP_TYPES, ECHO_REQUEST)
            yield from ((protocol, each, 0) for each in (types if tests_types else [ECHO_REQUEST]))
            continue
        for port in representatives(groups[0], HeaderField.PORT, _PORTS, USUAL_PORT):
            at_port = _narrowed(groups, HeaderField.PORT, port)
            for source_port in representatives(at_port[0], HeaderField.SOURCE_PORT, _PORTS, USUAL_SOURCE_PORT):
                if all(_narrowed(at_port[1:], HeaderField.SOURCE_PORT, source_port)):
                    yield protocol, source_port, port


def _narrowed(groups: Sequence[Sequence[Match]], field: HeaderField, value: int) -> list[list[Match]]:
    """Return each group of matches without those that cannot apply to this value."""
    return [[match for match in group if admits(match, field, value)] for group in groups]
