"""Exact sets of ports."""

import functools
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, get_args

Protocol = Literal["TCP", "UDP", "SCTP"]
PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
LAST_PORT = 65535

_STRIDE = 100_000  # The protocols lie along one axis, too far apart for a range to join two.


class Ports(NamedTuple):
    edges: tuple[int, ...] = ()
    """Where membership changes along the axis."""

    @classmethod
    def of(cls, protocol: Protocol, first: int = 1, last: int | None = None) -> "Ports":
        """One port, or a range."""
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
        return bisect_right(self.edges, PROTOCOLS.index(protocol) * _STRIDE + port) % 2 == 1

    def ranges(self) -> Iterator[tuple[Protocol, int, int]]:
        for start, stop in zip(self.edges[::2], self.edges[1::2], strict=True):
            yield PROTOCOLS[start // _STRIDE], start % _STRIDE, stop % _STRIDE - 1

    def by_protocol(self) -> dict[str, list[list[int]]]:
        grouped: dict[str, list[list[int]]] = {}
        for protocol, first, last in self.ranges():
            grouped.setdefault(protocol, []).append([first, last])
        return grouped

    def __str__(self) -> str:
        rest = ALL_PORTS - self
        if not rest:
            return "all ports"
        if len(rest.edges) < len(self.edges) and all(self.has(protocol, LAST_PORT) for protocol in PROTOCOLS):
            return f"all ports but {rest}"
        return " and ".join(
            f"{protocol} " + ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)
            for protocol, ranges in self.by_protocol().items()
        )


@functools.lru_cache(maxsize=4096)
def _combine(one: Ports, other: Ports, keep: Callable[[int, int], int]) -> Ports:
    edges: list[int] = []
    for edge in sorted({*one.edges, *other.edges}):
        if keep(bisect_right(one.edges, edge) % 2, bisect_right(other.edges, edge) % 2) != len(edges) % 2:
            edges.append(edge)
    return Ports(tuple(edges))


NO_PORTS = Ports()
ALL_PORTS = Ports.of("TCP", 1, LAST_PORT) | Ports.of("UDP", 1, LAST_PORT) | Ports.of("SCTP", 1, LAST_PORT)
