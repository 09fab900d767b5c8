"""The addresses outside the cluster, cut into the regions that policies can tell apart."""

import functools
import ipaddress
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network
from typing import NamedTuple

from netarena_gym.envs.k8s.model.policy import IpBlock, Policy

POD_NETWORK = IPv4Network("10.244.0.0/16")
SERVICE_NETWORK = IPv4Network("10.96.0.0/16")
ANYWHERE = IPv4Network("0.0.0.0/0")

# No host outside has one of these: they are the cluster's own, or are never forwarded.
_NOT_OUTSIDE = (
    POD_NETWORK,
    SERVICE_NETWORK,
    *map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")),
)


class Region(NamedTuple):
    """The addresses of a range that lie in no narrower one. Policies treat them alike, so one speaks for all."""

    name: str
    network: IPv4Network
    address: ipaddress.IPv4Address

    def is_in(self, block: IpBlock) -> bool:
        holding = [
            (found := network(cidr)) is not None and self.address in found for cidr in (block.cidr, *block.excepted)
        ]
        return holding[0] and not any(holding[1:])


@functools.lru_cache(maxsize=1024)
def network(cidr: str) -> IPv4Network | None:
    """None for IPv6, which the cluster does not have."""
    parsed = ipaddress.ip_network(cidr, strict=False)
    return parsed if isinstance(parsed, IPv4Network) else None


def named_ranges(policies: Iterable[Policy]) -> frozenset[IPv4Network]:
    rules = (rule for policy in policies for rule in (*policy.ingress, *policy.egress))
    blocks = (peer.ip_block for rule in rules for peer in rule.peers if peer.ip_block)
    return frozenset(filter(None, (network(cidr) for block in blocks for cidr in (block.cidr, *block.excepted))))


@functools.lru_cache(maxsize=256)
def regions(ranges: frozenset[IPv4Network]) -> tuple[Region, ...]:
    return tuple(_regions(sorted({ANYWHERE, *ranges})))


def _regions(ranges: list[IPv4Network]) -> Iterator[Region]:
    for whole in ranges:
        address = int(whole.network_address)
        for hole in sorted([*_NOT_OUTSIDE, *(other for other in ranges if other.prefixlen > whole.prefixlen)]):
            if int(hole.network_address) <= address <= int(hole.broadcast_address):
                address = int(hole.broadcast_address) + 1
        if address <= int(whole.broadcast_address):
            yield Region(str(whole), whole, ipaddress.IPv4Address(address))
