"""IPv4 arithmetic on strings. `ipaddress` would take most of the time that generating a task does."""

import functools
import socket
from collections.abc import Iterable

ANYWHERE = "0.0.0.0/0"


@functools.lru_cache(maxsize=8192)
def span(cidr: str) -> tuple[int, int]:
    """Return an address or a prefix as two integers: the address's 32-bit value, and the prefix length."""
    address, _, length = cidr.partition("/")
    return int.from_bytes(socket.inet_aton(address)), int(length or 32)


def covers(cidr: str, address: str) -> bool:
    """Return whether `address` lies within the prefix `cidr`."""
    base, length = span(cidr)
    return (base ^ span(address)[0]) >> (32 - length) == 0


def contains(subnet: str, prefix: str) -> bool:
    """Return whether all of `prefix` lies within `subnet`."""
    return span(prefix)[1] >= span(subnet)[1] and covers(subnet, prefix)


def dotted(number: int) -> str:
    """Return a number as a dotted IPv4 address."""
    return socket.inet_ntoa(number.to_bytes(4))


def subnet_of(cidr: str) -> str:
    """Return the subnet of an address with a prefix length: `10.0.0.0/24` for `10.0.0.7/24`."""
    number, length = span(cidr)
    return f"{dotted(number >> (32 - length) << (32 - length))}/{length}"


def offset(subnet: str, count: int) -> str:
    """Return the address that comes `count` places after the start of `subnet`."""
    return dotted(span(subnet)[0] + count)


def size(subnet: str) -> int:
    """Return how many addresses a prefix has."""
    return 1 << (32 - span(subnet)[1])


def shared_bits(one: str, other: str) -> int:
    """Return how many leading bits two addresses have in common."""
    return 32 - (span(one)[0] ^ span(other)[0]).bit_length()


def has_duplicates(owners: Iterable[Iterable[str]]) -> bool:
    """Return whether two nodes have one address other than the loopback's, given the addresses of each."""
    owned = [address for own in owners for address in set(own) - {"127.0.0.1"}]
    return len(owned) > len(set(owned))
