"""Routing inside the site: static, OSPF, or iBGP over OSPF. Branches may differ from the headquarters."""

from netarena_gym.envs.dynamic_routing.designs.areas import sample_key
from netarena_gym.envs.dynamic_routing.statements import (
    Announcement,
    AreaNetwork,
    Authentication,
    Bgp,
    Client,
    Cost,
    FromLoopback,
    Hello,
    Key,
    MapEntry,
    Neighbour,
    NextHopSelf,
    Passive,
    PointToPoint,
    PrefixEntry,
    Redistribute,
    RouterId,
)
from netarena_gym.envs.incident.config.frr import BgpLine, InterfaceLine, OspfLine
from netarena_gym.envs.incident.intents import Adjacency
from netarena_gym.envs.incident.site.plan import EDGE, HUB, Announced, Lan, Link, SitePlan
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.settings import Route


def add_interior(plan: SitePlan) -> None:
    """Route the headquarters' subnets and loopbacks, and lead all else to the edge firewall."""
    routers = [EDGE, *plan.cores, *plan.access, *plan.transit, *([HUB] if plan.layout.branches else [])]
    plan.add(EDGE, *(Route(prefix=block, kind="blackhole") for block in (plan.block, plan.public_block)))
    if plan.layout.interior == "static":
        _add_static_routes(plan, routers)
    else:
        _add_ospf(plan, routers)
    if plan.layout.interior == "ibgp":
        _add_ibgp(plan)
    if plan.layout.topology:
        plan.design["Routing"].append("The links have different OSPF costs, and traffic takes the cheapest path.")
    if len(plan.cores) > 1:
        first, second = plan.cores
        shares = f"{first} and {second} share the load, by equal-cost routes."
        stands_by = f"All traffic crosses {first}. The links to {second} are standby links, but for that to {first}."
        plan.design["Routing"].append(shares if plan.layout.is_balanced else stands_by)


def run_ospf_on(plan: SitePlan, link: Link, area: int) -> None:
    """Run OSPF on both ends of a link, with a key, a hello interval and an MTU check that vary from link to link."""
    key = sample_key(plan.rng) if plan.rng.random() < 0.4 else None
    hello = plan.rng.choice([None, None, None, 5, 15])
    ignores_mtu = plan.rng.random() < 0.5
    for router in link.routers:
        dev = link.end(router).dev
        plan.add(router, AreaNetwork(prefix=link.segment.subnet, area=area), PointToPoint(dev=dev))
        plan.add(router, Cost(dev=dev, cost=link.cost), *([Hello(dev=dev, seconds=hello)] if hello else []))
        plan.add(router, *([Authentication(dev=dev), Key(dev=dev, key=key)] if key else []))
        plan.add(router, *([InterfaceLine(dev=dev, words="ip ospf mtu-ignore")] if ignores_mtu else []))
    far = link.segment.ports[1]
    plan.adjacencies.append(Adjacency(daemon="ospfd", router=link.routers[0], peer=far.node, address=far.address))


def announce_in_ospf(plan: SitePlan, lan: Lan, area: int) -> None:
    """Put a subnet into an OSPF area, with its interface passive."""
    network = AreaNetwork(prefix=lan.subnet, area=area)
    plan.add(lan.gateway.node, network, Passive(dev=lan.gateway.dev))
    plan.announced[lan.name] = Announced(lan.gateway.node, network, "ospf")


def start_ospf(plan: SitePlan, router: str, area: int) -> None:
    """Start a router's OSPF process, with its loopback in an area."""
    address = plan.nodes[router].address
    plan.add(router, RouterId(address=address), AreaNetwork(prefix=f"{address}/32", area=area))


def start_bgp(plan: SitePlan, router: str, asn: int) -> None:
    """Start a router's BGP process, unless it has one."""
    if not plan.find(router, Bgp):
        plan.add(router, Bgp(asn=asn, router_id=plan.nodes[router].address, multipath=False))


def _add_static_routes(plan: SitePlan, routers: list[str]) -> None:
    """Give each router a default route towards the edge, and a route for all that lies below it."""
    metric = plan.rng.choice([0, 0, 20, 100])
    owners = {f"{plan.nodes[router].address}/32": router for router in plan.routers}
    owners |= {plan.branch_blocks.get(lan.branch, lan.subnet): lan.gateway.node for lan in plan.inside}
    owners |= {link.segment.subnet: link.routers[0] for link in plan.links if link.medium != "provider's line"}
    for router in routers:
        plan.add(router, *([plan.route(router, ANYWHERE, EDGE)] if router != EDGE else []))
        below = {prefix: owner for prefix, owner in owners.items() if router in plan.path(EDGE, owner)[:-1]}
        for prefix, owner in below.items():
            plan.add(router, route := plan.route(router, prefix, owner, metric=metric))
            for lan in (lan for lan in plan.inside if lan.subnet == prefix):
                plan.announced[lan.name] = Announced(router, route, "route")
    plan.design["Routing"].append("All routes inside the site are static, and default routes lead towards fw1.")


def _add_ospf(plan: SitePlan, routers: list[str]) -> None:
    """Run OSPF's area 0 on the headquarters' routers."""
    for link in (link for link in plan.links if set(link.routers) <= set(routers)):
        run_ospf_on(plan, link, area=0)
    plan.add(EDGE, OspfLine(words="default-information originate always"))
    announces_dmz = plan.rng.random() < 0.4
    for router in routers:
        start_ospf(plan, router, area=0)
        if router == EDGE:
            for lan in plan.lans_of(router) if announces_dmz else ():
                announce_in_ospf(plan, lan, area=0)
                del plan.announced[lan.name]  # The default route would do as well.
        elif plan.layout.interior == "ospf":
            _announce_lans(plan, router)
    carried = "the loopbacks and links" if plan.layout.interior == "ibgp" else "the subnets, loopbacks and links"
    plan.design["Routing"].append(f"OSPF area 0 carries {carried} of the headquarters, and fw1's default route.")
    if "dmz" in plan.lans and not announces_dmz:
        plan.design["Routing"].append("The dmz is not announced: the default route leads there.")


def _announce_lans(plan: SitePlan, router: str) -> None:
    """Put a router's subnets into area 0, or redistribute them through a filter."""
    lans = plan.lans_of(router)
    if plan.rng.random() < 0.65 or not lans:
        for lan in lans:
            announce_in_ospf(plan, lan, area=0)
        return
    plan.add(router, Redistribute(route_map="LANS"), MapEntry(name="LANS", sequence=10, prefix_list="LANS"))
    for sequence, lan in zip(sorted(plan.rng.sample(range(5, 100, 5), len(lans))), lans, strict=True):
        plan.add(router, entry := PrefixEntry(name="LANS", sequence=sequence, prefix=lan.subnet))
        plan.announced[lan.name] = Announced(router, entry, "ospf")


def _add_ibgp(plan: SitePlan) -> None:
    """Carry the subnets in iBGP. Both spines are route reflectors, and each other router is a client of one."""
    clients = {router: plan.cores[place % 2] for place, router in enumerate([EDGE, *plan.access])}
    for router in (*plan.cores, *clients):
        start_bgp(plan, router, plan.asn)
    for client, reflector in [*clients.items(), tuple(plan.cores)]:
        for near, far in ((client, reflector), (reflector, client)):
            address = plan.nodes[far].address
            plan.add(near, Neighbour(address=address, remote_as=plan.asn), FromLoopback(address=address))
        plan.adjacencies.append(Adjacency(daemon="bgpd", router=reflector, peer=client, address=address))
        plan.add(reflector, *([Client(address=address)] if client in clients else []))
    plan.add(EDGE, NextHopSelf(address=plan.nodes[clients[EDGE]].address))
    for core, number in zip(plan.cores, plan.rng.sample(range(1, 20), 2), strict=True):
        plan.add(core, BgpLine(words="bgp cluster-id", value=f"0.0.0.{number}"))
    for lan in (lan for router in plan.access for lan in plan.lans_of(router)):
        plan.add(lan.gateway.node, announcement := Announcement(prefix=lan.subnet))
        plan.announced[lan.name] = Announced(lan.gateway.node, announcement, "bgp")
    pairs = ", ".join(f"{client} of {reflector}" for client, reflector in clients.items())
    plan.design["Routing"].append(
        f"iBGP in AS {plan.asn} carries the leaves' subnets, between loopbacks. The spines peer with one another, and "
        f"are route reflectors with these clients: {pairs}."
    )
