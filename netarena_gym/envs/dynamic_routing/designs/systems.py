"""Autonomous systems that are customers, peers and providers of each other, with OSPF and iBGP inside.

Each prefers its customers' routes to its peers', and those to its providers'. It passes the routes of its peers and
providers on to its customers alone.
"""

import itertools

import networkx as nx

from netarena_gym.envs.dynamic_routing.designs import areas, fabric
from netarena_gym.envs.dynamic_routing.designs.plan import Plan
from netarena_gym.envs.dynamic_routing.statements import (
    Client,
    CommunityList,
    FromLoopback,
    MapEntry,
    Neighbour,
    NextHopSelf,
    PrefixEntry,
)
from netarena_gym.envs.dynamic_routing.wiring import End

ALL_ROUTES, CUSTOMER_ROUTES = "ALL-ROUTES", "CUSTOMER-ROUTES"
_NOT_FOR_TRANSIT = "NO-TRANSIT"
_PEERING_SHARE = 0.35


def design(plan: Plan) -> None:
    """Address the plan's network, divide it into autonomous systems, and configure them and their relations."""
    rng = plan.rng
    count = rng.randint(2 if len(plan.routers) < 6 else 3, max(3, min(8, len(plan.routers) * 2 // 3)))
    growth_weights = [rng.choice([1, 1, 8]) for _ in range(count)]  # Some grow large enough for a reflector.
    region = plan.grow(rng.sample(plan.routers, count), growth_weights, len(plan.routers))
    numbers = fabric.sample_asns(rng, count)  # A provider comes before its customers.
    asn = {name: numbers[region[name]] for name in plan.routers}
    sites = dict(zip(numbers, plan.sites(count), strict=True))
    plan.cable({name: sites[asn[name]] for name in plan.routers})
    touching = {frozenset([asn[one], asn[other]]) for one, other in plan.graph.edges}
    pairs = [pair for pair in itertools.combinations(numbers, 2) if frozenset(pair) in touching]
    plan.transit = sorted(pair for pair in pairs if rng.random() >= _PEERING_SHARE)
    for name in plan.routers:
        fabric.enable_bgp(plan, name, asn[name], multipath=False)
    for number in numbers:
        _join_inside(plan, [name for name in plan.routers if asn[name] == number], number)
    for ends in plan.links():
        if asn[ends[0].router] == asn[ends[1].router]:
            areas.add_ospf_link(plan, ends)
            continue
        for end in ends:
            _peer_outside(plan, end, asn[end.router], asn[end.peer], sites)
    for name in plan.routers:
        if maps := sorted({item.name for item in plan.items[name] if isinstance(item, MapEntry)}):
            fabric.add_decoy_filter(plan, name, maps, rng.choice(list(sites.values())))


def _join_inside(plan: Plan, members: list[str], asn: int) -> None:
    """Configure OSPF and iBGP on the routers of one system, as a full mesh or around a route reflector.

    All of a reflector's neighbours but one are its clients. A single non-client still hears every route.
    """
    pairs, clients = list(itertools.permutations(members, 2)), []
    if len(members) > 4 or (len(members) > 2 and plan.rng.random() < 0.8):
        reflector = max(members, key=lambda name: plan.graph.degree[name])
        pairs = [pair for pair in pairs if reflector in pair]
        others = [name for name in members if name != reflector]
        clients = plan.rng.sample(others, len(others) - 1)
    for name, peer in pairs:
        address = plan.loopbacks[peer]
        areas.enable_ospf(plan, name)
        plan.add(name, Neighbour(address=address, remote_as=asn), FromLoopback(address=address))
        if any(other not in members for other in plan.graph[name]):
            plan.add(name, NextHopSelf(address=address))
        if peer in clients:
            plan.add(name, Client(address=address))


def _peer_outside(plan: Plan, end: End, ours: int, theirs: int, sites: dict[int, str]) -> None:
    """Configure one end of an eBGP session, with the policy for a customer, a provider or a peer."""
    router, tag = end.router, f"{ours}:2"
    plan.add(router, MapEntry(name=ALL_ROUTES, sequence=10), CommunityList(name=_NOT_FOR_TRANSIT, community=tag))
    plan.add(router, MapEntry(name=CUSTOMER_ROUTES, sequence=10, action="deny", community_list=_NOT_FOR_TRANSIT))
    plan.add(router, MapEntry(name=CUSTOMER_ROUTES, sequence=20))
    if (ours, theirs) in plan.transit:
        listed = f"AS{theirs}"
        cone = sorted({theirs, *nx.descendants(nx.DiGraph(plan.transit), theirs)})
        for place, number in enumerate(cone, start=1):
            plan.add(router, PrefixEntry(name=listed, sequence=10 * place, prefix=sites[number], le=24))
        inbound = MapEntry(name=f"FROM-{listed}", sequence=10, prefix_list=listed, local_preference=200)
    elif (theirs, ours) in plan.transit:
        inbound = MapEntry(name="FROM-PROVIDER", sequence=10, local_preference=50, community=tag)
    else:
        inbound = MapEntry(name="FROM-PEER", sequence=10, local_preference=150, community=tag)
    plan.add(router, inbound)
    fabric.peer_with(plan, end, theirs, inbound.name, ALL_ROUTES if (ours, theirs) in plan.transit else CUSTOMER_ROUTES)
