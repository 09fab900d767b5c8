"""Multi-area OSPF: a backbone, stub and ordinary areas around it, and subnets that are redistributed."""

import random

import networkx as nx

from netarena_gym.envs.dynamic_routing.designs.plan import Plan
from netarena_gym.envs.dynamic_routing.options import MAX_GENERATED_ROUTERS
from netarena_gym.envs.dynamic_routing.simulator.ospf import BACKBONE
from netarena_gym.envs.dynamic_routing.statements import (
    AreaNetwork,
    Authentication,
    Cost,
    Hello,
    Key,
    MapEntry,
    Passive,
    PointToPoint,
    PrefixEntry,
    Redistribute,
    RouterId,
    Stub,
)
from netarena_gym.envs.dynamic_routing.wiring import End
from netarena_gym.netmodel.settings import Mtu

JUMBO = 9000
_EXTERNAL = "EXTERNAL"


def design(plan: Plan) -> None:
    """Address the plan's network, and configure it as a backbone with other areas around it."""
    rng = plan.rng
    plan.cable(dict.fromkeys(plan.routers, plan.sites(1)[0]))
    most = max(2, len(plan.routers) // 2)
    area = plan.grow([rng.choice(plan.routers)], [1], rng.randint(2, most))
    for number, members in enumerate(_outer_areas(plan, set(area)), start=1):
        area |= dict.fromkeys(members, number)
    stubs = [number for number in range(1, 1 + max(area.values())) if rng.random() < 0.4]
    borders = set()
    for ends in plan.links():
        number = max(area[end.router] for end in ends)
        add_ospf_link(plan, ends, number)
        borders |= {end.router for end in ends if area[end.router] != number}
        for end in ends if number in stubs else ():
            plan.add(end.router, Stub(area=number))
    for name in plan.routers:
        enable_ospf(plan, name, area[name])
        for lan in plan.public_lans(name):
            if name not in borders and area[name] not in stubs and rng.random() < 0.25:
                sequence = 10 * (1 + plan.public_lans(name).index(lan))
                plan.add(name, PrefixEntry(name=_EXTERNAL, sequence=sequence, prefix=lan.subnet))
                plan.add(name, MapEntry(name=_EXTERNAL, sequence=10, prefix_list=_EXTERNAL))
                plan.add(name, Redistribute(route_map=_EXTERNAL))
            else:
                plan.add(name, AreaNetwork(prefix=lan.subnet, area=area[name]), Passive(dev=lan.gateway.dev))


def _outer_areas(plan: Plan, backbone: set[str]) -> list[set[str]]:
    """Return the routers of each area but the backbone: one area for each connected part of the rest.

    In a large network, parts with the same border routers share an area. A hub would otherwise sum up every route for
    each of its spokes, which keeps FRR busy for minutes.
    """
    parts = sorted(nx.connected_components(plan.graph.subgraph(set(plan.routers) - backbone)), key=min)
    if len(plan.routers) <= MAX_GENERATED_ROUTERS:
        return parts
    by_borders: dict[frozenset[str], set[str]] = {}
    for part in parts:
        by_borders.setdefault(frozenset(nx.node_boundary(plan.graph, part)), set()).update(part)
    return list(by_borders.values())


def enable_ospf(plan: Plan, router: str, area: int = BACKBONE) -> None:
    """Start OSPF on a router, with its loopback as its ID and in this area."""
    loopback = plan.loopbacks[router]
    plan.add(router, RouterId(address=loopback), AreaNetwork(prefix=f"{loopback}/32", area=area))


def add_ospf_link(plan: Plan, ends: tuple[End, End], area: int = BACKBONE) -> None:
    """Run OSPF over a link, sometimes with a cost, a key, slow hellos or jumbo frames at both ends.

    The same settings are faults when only one end has them, so their presence gives no fault away.
    """
    rng = plan.rng
    has_cost, has_key, is_slow, is_jumbo = (rng.random() < share for share in (0.4, 0.5, 0.15, 0.15))
    cost, key = rng.choice([5, 20, 30, 50]), sample_key(rng)
    for end in ends:
        plan.add(end.router, AreaNetwork(prefix=end.subnet, area=area), PointToPoint(dev=end.dev))
        if has_cost:
            plan.add(end.router, Cost(dev=end.dev, cost=cost))
        if has_key:
            plan.add(end.router, Authentication(dev=end.dev), Key(dev=end.dev, key=key))
        if is_slow:
            plan.add(end.router, Hello(dev=end.dev, seconds=15))
        if is_jumbo:
            plan.add(end.router, Mtu(dev=end.dev, size=JUMBO))


def sample_key(rng: random.Random) -> str:
    """Return a random MD5 key of four letters and four digits."""
    return "".join(rng.choices("abcdefghjkmnpqrstuvwxyz", k=4) + rng.choices("23456789", k=4))
