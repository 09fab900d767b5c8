"""The addresses outside the cluster, divided into the ranges that policies can tell apart."""

import functools
import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import NamedTuple

from netarena_gym.envs.k8s.model.policy import IpBlock, NetworkPolicy

POD_NETWORK = IPv4Network("10.244.0.0/16")
SERVICE_NETWORK = IPv4Network("10.96.0.0/16")
ANYWHERE = IPv4Network("0.0.0.0/0")
ANYWHERE_V6 = IPv6Network("::/0")

_NEVER_FORWARDED = ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3")
_NOT_OUTSIDE = (POD_NETWORK, SERVICE_NETWORK, *map(IPv4Network, _NEVER_FORWARDED))
_NOT_OUTSIDE_V6 = (IPv6Network("::/127"), IPv6Network("ff00::/8"))

Network = IPv4Network | IPv6Network


class OutsideRange(NamedTuple):
    """The addresses of a range outside the cluster that lie in no narrower range that a policy names.

    Policies treat all of them alike, so one `address` represents them.
    """

    name: str
    network: Network
    address: IPv4Address | IPv6Address

    @property
    def is_probed(self) -> bool:
        """Whether packets are sent for it. The emulator has no IPv6, and sends nothing to a metadata address."""
        return self.address.version == 4 and not self.address.is_link_local

    def is_in(self, block: IpBlock) -> bool:
        """Return whether an `ipBlock` matches this range: its `cidr` holds it, and nothing in its `except` does."""
        holds = [self.address in parse_cidr(cidr) for cidr in (block.cidr, *block.excepted)]
        return holds[0] and not any(holds[1:])


@functools.lru_cache(maxsize=1024)
def parse_cidr(cidr: str) -> Network:
    """Parse a CIDR of either family. Bits beyond the prefix are dropped, as Kubernetes drops them."""
    return ipaddress.ip_network(cidr, strict=False)


def network(cidr: str) -> IPv4Network | None:
    """Parse a CIDR. Return None for IPv6, which the emulator does not have."""
    parsed = parse_cidr(cidr)
    return parsed if isinstance(parsed, IPv4Network) else None


def named_ranges(policies: Iterable[NetworkPolicy]) -> frozenset[IPv4Network]:
    """Return every IPv4 range in the policies' `ipBlock`s, as a `cidr` or under `except`."""
    return frozenset(each for each in _named(policies) if isinstance(each, IPv4Network))


def named_ipv6_ranges(policies: Iterable[NetworkPolicy]) -> frozenset[IPv6Network]:
    """Return every IPv6 range in the policies' `ipBlock`s, as a `cidr` or under `except`."""
    return frozenset(each for each in _named(policies) if isinstance(each, IPv6Network))


def _named(policies: Iterable[NetworkPolicy]) -> Iterator[Network]:
    """Yield each `cidr` and each `except` range of the policies."""
    rules = (rule for policy in policies for rule in (*policy.ingress, *policy.egress))
    blocks = (peer.ip_block for rule in rules for peer in rule.peers if peer.ip_block)
    return (parse_cidr(cidr) for block in blocks for cidr in (block.cidr, *block.excepted))


@functools.lru_cache(maxsize=256)
def outside_ranges(named: frozenset[IPv4Network]) -> tuple[OutsideRange, ...]:
    """Return an `OutsideRange` for the internet and for each named range, unless it has no address of its own."""
    return tuple(_divided(sorted({ANYWHERE, *named}), _NOT_OUTSIDE))


def outside_ipv6_ranges(named: frozenset[IPv6Network]) -> tuple[OutsideRange, ...]:
    """Return the same as `outside_ranges()`, for IPv6."""
    return tuple(_divided(sorted({ANYWHERE_V6, *named}), _NOT_OUTSIDE_V6))


def _divided(named: Sequence[Network], not_outside: Sequence[Network]) -> Iterator[OutsideRange]:
    """Yield each range of one family with its first address that is outside the cluster and in no narrower range."""
    for whole in named:
        address = int(whole.network_address)
        for hole in sorted([*not_outside, *(other for other in named if other.prefixlen > whole.prefixlen)]):
            if int(hole.network_address) <= address <= int(hole.broadcast_address):
                address = int(hole.broadcast_address) + 1
        if address <= int(whole.broadcast_address):
            yield OutsideRange(str(whole), whole, whole[address - int(whole.network_address)])
