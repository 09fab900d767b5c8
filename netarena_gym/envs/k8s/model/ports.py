"""Exact sets of ports."""

import functools
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, get_args

Protocol = Literal["TCP", "UDP", "SCTP"]
PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
LAST_PORT = 65535

_STRIDE = 100_000  # All protocols' ports lie on one axis, this far apart, so that no range joins two protocols.


class Ports(NamedTuple):
    """An immutable set of TCP, UDP and SCTP ports, stored as ranges, with the operators of a set."""

    edges: tuple[int, ...] = ()
    """The ascending positions on that axis at which a run of members starts or stops."""

    @classmethod
    def of(cls, protocol: Protocol, first: int, last: int | None = None) -> "Ports":
        """Return the set of one port, or of the range from `first` to `last`."""
        origin = PROTOCOLS.index(protocol) * _STRIDE
        return cls((origin + first, origin + (last or first) + 1))

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __or__(self, other: "Ports") -> "Ports":
        return _combine(self, other, operator.or_)

    def __and__(self, other: "Ports") -> "Ports":
        return _combine(self, other, operator.and_)

    def __xor__(self, other: "Ports") -> "Ports":
        return _combine(self, other, operator.xor)

    def __sub__(self, other: "Ports") -> "Ports":
        return _combine(self, other, operator.gt)

    def has(self, protocol: Protocol, port: int) -> bool:
        """Return whether the set holds this port of this protocol."""
        return bisect_right(self.edges, PROTOCOLS.index(protocol) * _STRIDE + port) % 2 == 1

    def ranges(self) -> Iterator[tuple[Protocol, int, int]]:
        """Yield the protocol, first port and last port of each range."""
        for start, stop in zip(self.edges[::2], self.edges[1::2], strict=True):
            yield PROTOCOLS[start // _STRIDE], start % _STRIDE, stop % _STRIDE - 1

    def by_protocol(self) -> dict[str, list[list[int]]]:
        """Return the ranges as JSON data, such as `{"TCP": [[80, 80]]}`."""
        grouped: dict[str, list[list[int]]] = {}
        for protocol, first, last in self.ranges():
            grouped.setdefault(protocol, []).append([first, last])
        return grouped

    def listed(self) -> "Ports":
        """Return the ports that this set's text lists: its own, or those that it lacks where that is shorter."""
        rest = ALL_PORTS - self
        inverted = len(rest.edges) < len(self.edges) and all(self.has(protocol, LAST_PORT) for protocol in PROTOCOLS)
        return rest if inverted else self

    def __str__(self) -> str:
        if (listed := self.listed()) != self:
            return f"all ports but {listed}" if listed else "all ports"
        return " and ".join(
            f"{protocol} " + ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)
            for protocol, ranges in self.by_protocol().items()
        )


@functools.lru_cache(maxsize=4096)
def _combine(one: Ports, other: Ports, keep: Callable[[int, int], int]) -> Ports:
    """Return the ports for which `keep(is in one, is in other)` is true."""
    edges: list[int] = []
    for edge in sorted({*one.edges, *other.edges}):
        if keep(bisect_right(one.edges, edge) % 2, bisect_right(other.edges, edge) % 2) != len(edges) % 2:
            edges.append(edge)
    return Ports(tuple(edges))


NO_PORTS = Ports()
ALL_PORTS = Ports.of("TCP", 1, LAST_PORT) | Ports.of("UDP", 1, LAST_PORT) | Ports.of("SCTP", 1, LAST_PORT)
