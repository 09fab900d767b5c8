"""An eBGP fabric: each router with hosts is an autonomous system of its own, and traffic takes all shortest paths."""

import random

from netarena_gym.envs.dynamic_routing.designs.plan import Plan
from netarena_gym.envs.dynamic_routing.statements import (
    Announcement,
    Bgp,
    MapEntry,
    MaximumPrefix,
    Neighbour,
    NeighbourRouteMap,
    PrefixEntry,
)
from netarena_gym.envs.dynamic_routing.wiring import End
from netarena_gym.netmodel.addresses import offset

FILTER_NAMES = ("RETIRED", "QUARANTINE", "LEGACY", "BLOCKED", "LAB")
FILTER_SEQUENCE = 5
_SPARE_BLOCKS = range(240, 256)


def design(plan: Plan) -> None:
    """Address the plan's network, and configure an eBGP session on every link."""
    (site,) = plan.sites(1)
    plan.cable(dict.fromkeys(plan.routers, site))
    numbers = sample_asns(plan.rng, len(plan.routers))
    # The spines, which come after the leaves, share one AS number.
    asn = {name: numbers[min(place, plan.leaves or place)] for place, name in enumerate(plan.routers)}
    for name in plan.routers:
        enable_bgp(plan, name, asn[name], multipath=True)
        plan.add(name, PrefixEntry(name="SERVERS", sequence=10, prefix=site, le=26))
        plan.add(name, MapEntry(name="IMPORT", sequence=10, prefix_list="SERVERS"))
        plan.add(name, MapEntry(name="EXPORT", sequence=10))
        add_decoy_filter(plan, name, ["IMPORT", "EXPORT"], site)
        for end in plan.wiring.ends[name]:
            peer_with(plan, end, asn[end.peer], "IMPORT", "EXPORT")


def sample_asns(rng: random.Random, count: int) -> list[int]:
    """Return distinct random private AS numbers."""
    return rng.sample(range(64512, 65535), count)


def enable_bgp(plan: Plan, router: str, asn: int, multipath: bool) -> None:
    """Start BGP on a router, and announce its public subnets."""
    plan.add(router, Bgp(asn=asn, router_id=plan.loopbacks[router], multipath=multipath))
    plan.add(router, *(Announcement(prefix=lan.subnet) for lan in plan.public_lans(router)))


def peer_with(plan: Plan, end: End, remote_as: int, inbound: str, outbound: str) -> None:
    """Configure one end of an eBGP session, with its route maps and sometimes a harmless prefix limit."""
    address = end.peer_address
    plan.add(end.router, Neighbour(address=address, remote_as=remote_as))
    plan.add(end.router, NeighbourRouteMap(address=address, direction="in", route_map=inbound))
    plan.add(end.router, NeighbourRouteMap(address=address, direction="out", route_map=outbound))
    if plan.rng.random() < 0.2:
        scale = 1 if len(plan.wiring.lans) <= 60 else 5  # The least limit stays well above the number of subnets.
        plan.add(end.router, MaximumPrefix(address=address, limit=scale * plan.rng.choice([100, 200, 500])))


def add_decoy_filter(plan: Plan, router: str, route_maps: list[str], site: str) -> None:
    """Sometimes add a decoy to one of these route maps: a deny entry that matches only an unused prefix."""
    rng = plan.rng
    if rng.random() < 0.3:
        name, unused = rng.choice(FILTER_NAMES), f"{offset(site, 256 * rng.choice(_SPARE_BLOCKS))}/24"
        entry = MapEntry(name=rng.choice(route_maps), sequence=FILTER_SEQUENCE, action="deny", prefix_list=name)
        plan.add(router, PrefixEntry(name=name, sequence=10, prefix=unused), entry)
