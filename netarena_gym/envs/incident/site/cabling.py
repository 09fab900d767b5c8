"""A site's routers, links, subnets and hosts, with their addresses."""

import itertools
from typing import Any, Literal

from netarena_gym.envs.incident.config.kernel import Tunnel
from netarena_gym.envs.incident.site.backbone import sample_backbone
from netarena_gym.envs.incident.site.layout import HOSTS, OUTSIDE, SSH, Branch, HostKind
from netarena_gym.envs.incident.site.plan import EDGE, HUB, Lan, Link, PlannedNode, SitePlan
from netarena_gym.netmodel.addresses import ANYWHERE, offset, size
from netarena_gym.netmodel.settings import Address, Route, Sysctl
from netarena_gym.netmodel.topology import Segment

TUNNEL_MTU = 1450
STANDBY_COSTS, _BACKUP_TUNNEL_COST = (50, 80, 100, 150, 200, 300, 400, 500), 1000
_CLIENT_LANS = {"staff": "office staff", "admin": "network team", "eng": "engineering", "finance": "finance"}
_CLIENT_LANS |= {"guest": "guest Wi-Fi"}
_SERVER_LANS = {"apps": "applications", "infra": "infrastructure", "data": "data", "dmz": "public servers"}


def add_cabling(plan: SitePlan) -> None:
    """Add the routers with the links between them, and then the subnets with their hosts."""
    _add_backbone(plan)
    if plan.layout.branches:
        _add_router(plan, HUB, "hub of the branches' tunnels")
        _attach(plan, HUB)
        _add_link(plan, "isp1", HUB, medium="provider's line")
    for place, branch in enumerate(plan.layout.branches):
        plan.branch_blocks[branch.name] = f"10.{plan.number}.{64 + 16 * place}.0/21"
        _connect_branch(plan, branch)
    _add_lans(plan)
    for lan in plan.inside if plan.layout.topology else ():
        lan.bypassed = frozenset(each for each in plan.access if plan.cores[0] not in plan.path(lan.gateway.node, each))


def branch_router(branch: Branch) -> str:
    """Return the name of a branch's router."""
    return f"{branch.name}-gw"


def _add_backbone(plan: SitePlan) -> None:
    """Add the providers, the edge firewall, the cores and the access routers."""
    layout = plan.layout
    core, access = ("spine", "leaf") if layout.shape == "datacenter" else ("core", "dist")
    for number in range(1, layout.uplinks + 1):
        _add_router(plan, f"isp{number}", "a provider's router", is_foreign=True)
    _add_router(plan, EDGE, "edge firewall")
    for number in range(1, layout.uplinks + 1):
        is_dual = layout.uplinks > 1
        _add_link(plan, f"isp{number}", EDGE, medium="provider's line", is_standby=number > 1, is_redundant=is_dual)
    if layout.uplinks > 1:
        _add_link(plan, "isp1", "isp2", medium="provider's line")
    if layout.topology:
        _add_own_routers(plan)
        return
    plan.cores = [_add_router(plan, f"{core}{n}", f"{core} router") for n in range(1, layout.cores + 1)]
    _attach(plan, EDGE)
    if layout.cores > 1:
        _add_link(plan, *plan.cores)
    plan.access = [_add_router(plan, f"{access}{n}", "access router") for n in range(1, layout.access_routers + 1)]
    for router in plan.access:
        _attach(plan, router)


def _add_own_routers(plan: SitePlan) -> None:
    """Add the routers and links of a user's topology, and link the edge firewall to its core."""
    backbone = sample_backbone(plan.rng, plan.layout.topology)
    plan.cores, plan.access = [backbone.core], backbone.access
    plan.transit = [name for name in backbone.routers if name not in (*plan.cores, *plan.access)]
    about = {backbone.core: "core router", **dict.fromkeys(plan.access, "access router")}
    for name in backbone.routers:
        _add_router(plan, name, about.get(name, "router"))
    _attach(plan, EDGE)
    for upper, lower, cost in backbone.links:
        _add_link(plan, upper, lower, cost=cost)


def _add_router(plan: SitePlan, name: str, about: str, is_foreign: bool = False) -> str:
    """Add a router with a loopback address, and return its name."""
    address = f"198.18.0.{len(plan.nodes) + 1}" if is_foreign else f"10.{plan.number}.255.{len(plan.nodes)}"
    plan.nodes[name] = PlannedNode(name, about, address, services=(SSH,), is_foreign=is_foreign)
    plan.add(name, Sysctl(name="ip_forward", on=True), Address(dev="lo", cidr=f"{address}/32"))
    return name


def _attach(plan: SitePlan, router: str) -> None:
    """Link a router to every core."""
    for place, core in enumerate(plan.cores):
        is_standby = bool(place) and not plan.layout.is_balanced
        ends = (router, core) if router == EDGE else (core, router)
        cost = plan.rng.choice(STANDBY_COSTS[:-1]) if is_standby else 10
        _add_link(plan, *ends, cost=cost, is_standby=is_standby, is_redundant=len(plan.cores) > 1)


def _add_link(plan: SitePlan, upper: str, lower: str, **fields: Any) -> Link:
    """Add a link with the next free /29, and give both ends their addresses."""
    is_public, is_tunnel = fields.get("medium") == "provider's line", fields.get("medium") == "tunnel"
    place = sum((link.medium == "provider's line") == is_public for link in plan.links)
    subnet = f"{offset('192.0.2.0' if is_public else plan.link_block, 8 * place)}/29"
    ports = [plan.new_port(n, offset(subnet, i), "vx" if is_tunnel else "eth") for i, n in enumerate((upper, lower), 1)]
    link = Link(Segment(name=f"link{len(plan.links) + 1}", subnet=subnet, switched=False, ports=tuple(ports)), **fields)
    for port in ports:
        plan.add(port.node, Address(dev=port.dev, cidr=link.segment.cidr(port)))
    plan.links.append(link)
    return link


def _connect_branch(plan: SitePlan, branch: Branch) -> None:
    """Add a branch's router, with its line to the provider, its tunnel, and with BGP its leased line."""
    router = _add_router(plan, branch_router(branch), f"router of the {branch.name.title()} branch")
    lines = {HUB: plan.link("isp1", HUB), router: _add_link(plan, "isp1", router, medium="provider's line")}
    is_backup = branch.routing == "bgp"
    cost = _BACKUP_TUNNEL_COST if is_backup else 10
    tunnel = _add_link(plan, HUB, router, medium="tunnel", cost=cost, is_standby=is_backup)
    vni = 100 * len(plan.links) + plan.rng.randrange(100)
    for near, far in ((HUB, router), (router, HUB)):
        own, remote, port = lines[near].end(near), lines[far].end(far).address, tunnel.end(near)
        plan.add(near, Tunnel(dev=port.dev, mac=port.mac, vni=vni, local=own.address, remote=remote, mtu=TUNNEL_MTU))
        plan.add(near, Route(prefix=f"{remote}/32", via=lines[near].end("isp1").address, dev=own.dev))
    if is_backup:
        _add_link(plan, plan.cores[0], router, medium="leased line", is_redundant=True)


def _add_lans(plan: SitePlan) -> None:
    """Add every subnet with hosts: those of the headquarters and of the branches, and the Internet."""
    rng, layout = plan.rng, plan.layout
    hosts = {name: HOSTS[name] for name in layout.hosts}
    for branch in layout.branches:
        hosts[f"{branch.name}1"] = HostKind(branch.name, f"a PC in {branch.name.title()}")
        if branch.breakout:
            hosts[f"{branch.name}-g1"] = HostKind(f"{branch.name}-guest", f"a visitor in {branch.name.title()}")
    usual, names = set(hosts), list(dict.fromkeys(kind.lan for kind in hosts.values()))
    clients = itertools.cycle(name for name in names if name not in (*_SERVER_LANS, OUTSIDE))
    for number in range(layout.extra_clients):
        hosts[f"pc{number + 1}"] = HostKind(next(clients), "a PC")
    central = [name for name in names if name in (*_CLIENT_LANS, *_SERVER_LANS) and name != "dmz"]
    gateways = dict(zip(rng.sample(central, len(central)), itertools.cycle(plan.access or plan.cores)))
    thirds = iter(rng.sample(range(2, 62, 2), len(names)))
    for name in names:
        gateway, subnet = _place(plan, name, next(thirds), gateways)
        _add_lan(plan, name, gateway, subnet, {host: kind for host, kind in hosts.items() if kind.lan == name})
    for name in hosts.keys() - usual:
        plan.nodes[name].is_extra = True


def _place(plan: SitePlan, name: str, third: int, gateways: dict[str, str]) -> tuple[str, str]:
    """Return a subnet's router and its prefix. The DMZ lies just after the first branch's block."""
    if name == OUTSIDE:
        return "isp1", "198.51.100.0/24"
    if name == "dmz":
        return EDGE, f"10.{plan.number}.{72 + plan.rng.randrange(8)}.0/24"
    if block := plan.branch_blocks.get(town := name.removesuffix("-guest")):
        place = plan.rng.randrange(4) + (4 if name != town else 0)
        return f"{town}-gw", f"{offset(block, 256 * place)}/24"
    return gateways[name], f"10.{plan.number}.{third}.0/{23 if name == 'staff' else 24}"


def _add_lan(plan: SitePlan, name: str, router: str, subnet: str, hosts: dict[str, HostKind]) -> None:
    """Add one subnet, with its hosts and their default routes. The staff's hosts alternate between its halves."""
    places = sorted(plan.rng.sample(range(10, 200), len(hosts)))
    places = [place + (size(subnet) - 256) * (n % 2) for n, place in enumerate(places)]
    gateway = plan.new_port(router, offset(subnet, 1))
    ports = [plan.new_port(host, offset(subnet, place)) for host, place in zip(hosts, places, strict=True)]
    segment = Segment(name=name, subnet=subnet, switched=True, ports=(gateway, *ports))
    town = name.removesuffix("-guest") if router.endswith("-gw") else ""
    about = {**_CLIENT_LANS, **_SERVER_LANS, OUTSIDE: "stands for the Internet", town: f"office in {town.title()}"}
    role: Literal["client", "server"] = "server" if name in (*_SERVER_LANS, OUTSIDE) else "client"
    words = about.get(name, f"guest Wi-Fi in {town.title()}")
    lan = plan.lans[name] = Lan(name, words, role, segment, is_guest=name.endswith("guest"), branch=town)
    for port in segment.ports:
        plan.add(port.node, Address(dev=port.dev, cidr=segment.cidr(port)))
    for port, kind in zip(ports, hosts.values(), strict=True):
        plan.add(port.node, Route(prefix=ANYWHERE, via=gateway.address, dev=port.dev))
        services = (SSH, *kind.services)
        plan.nodes[port.node] = PlannedNode(port.node, kind.about, port.address, lan, None, services, name == OUTSIDE)
