"""The addresses outside the cluster, divided into the ranges that policies can tell apart."""

import functools
import ipaddress
from collections.abc import Iterable
from ipaddress import IPv4Network
from typing import NamedTuple

from netarena_gym.envs.k8s.model.policy import IpBlock, NetworkPolicy

POD_NETWORK = IPv4Network("10.244.0.0/16")
SERVICE_NETWORK = IPv4Network("10.96.0.0/16")
ANYWHERE = IPv4Network("0.0.0.0/0")

_NEVER_FORWARDED = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")
_NOT_OUTSIDE = (POD_NETWORK, SERVICE_NETWORK, *map(IPv4Network, _NEVER_FORWARDED))


class OutsideRange(NamedTuple):
    """The addresses of a range outside the cluster that lie in no narrower range that a policy names.

    Policies treat all of them alike, so one `address` represents them.
    """

    name: str
    network: IPv4Network
    address: ipaddress.IPv4Address

    def is_in(self, block: IpBlock) -> bool:
        """Return whether an `ipBlock` matches this range: its `cidr` holds it, and nothing in its `except` does."""
        holds = [self.address in (network(cidr) or ()) for cidr in (block.cidr, *block.excepted)]
        return holds[0] and not any(holds[1:])


@functools.lru_cache(maxsize=1024)
def network(cidr: str) -> IPv4Network | None:
    """Parse a CIDR. Return None for IPv6, which the cluster does not have."""
    parsed = ipaddress.ip_network(cidr, strict=False)
    return parsed if isinstance(parsed, IPv4Network) else None


def named_ranges(policies: Iterable[NetworkPolicy]) -> frozenset[IPv4Network]:
    """Return every IPv4 range in the policies' `ipBlock`s, as a `cidr` or under `except`."""
    rules = (rule for policy in policies for rule in (*policy.ingress, *policy.egress))
    blocks = (peer.ip_block for rule in rules for peer in rule.peers if peer.ip_block)
    return frozenset(filter(None, (network(cidr) for block in blocks for cidr in (block.cidr, *block.excepted))))


@functools.lru_cache(maxsize=256)
def outside_ranges(named: frozenset[IPv4Network]) -> tuple[OutsideRange, ...]:
    """Return an `OutsideRange` for the internet and for each named range, unless it has no address of its own."""
    ranges = []
    for whole in sorted({ANYWHERE, *named}):
        address = int(whole.network_address)
        for hole in sorted([*_NOT_OUTSIDE, *(other for other in named if other.prefixlen > whole.prefixlen)]):
            if int(hole.network_address) <= address <= int(hole.broadcast_address):
                address = int(hole.broadcast_address) + 1
        if address <= int(whole.broadcast_address):
            ranges.append(OutsideRange(str(whole), whole, ipaddress.IPv4Address(address)))
    return tuple(ranges)
