"""Routing to the branches, and the local breakout of their guests."""

from netarena_gym.envs.dynamic_routing.statements import Announcement, MapEntry, PrefixEntry, Stub
from netarena_gym.envs.incident.config.frr import MapClause, OspfLine
from netarena_gym.envs.incident.config.kernel import MarkRule
from netarena_gym.envs.incident.site.cabling import TUNNEL_MTU, branch_router
from netarena_gym.envs.incident.site.interior import announce_in_ospf, run_ospf_on, start_bgp, start_ospf
from netarena_gym.envs.incident.site.layout import Branch
from netarena_gym.envs.incident.site.peering import add_filter, filter_name, peer_over
from netarena_gym.envs.incident.site.plan import EDGE, HUB, SitePlan
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.settings import PolicyRule, Route, Sysctl
from netarena_gym.netmodel.tunables import Tunable

_HEADING = "Branches"


def add_branches(plan: SitePlan) -> None:
    """Route between each branch and the headquarters."""
    if plan.layout.branches:
        plan.design[_HEADING].append(
            f"Each branch has a VXLAN tunnel to wan1, with an MTU of {TUNNEL_MTU}, between their addresses on the "
            "provider's lines. Path MTU discovery must work. A branch's offices reach the Internet through fw1."
        )
    for area, branch in enumerate(plan.layout.branches, start=1):
        if branch.routing == "static":
            _add_static(plan, branch)
        elif branch.routing == "ospf":
            _add_area(plan, branch, area)
        else:
            _add_bgp(plan, branch)
        if branch.breakout:
            _add_breakout(plan, branch)


def _add_static(plan: SitePlan, branch: Branch) -> None:
    """Route a branch statically over its tunnel. In an OSPF site, the hub redistributes those routes."""
    router = branch_router(branch)
    plan.add(router, plan.route(router, ANYWHERE, EDGE))
    words = f"{branch.name.title()} is routed statically"
    if plan.layout.interior != "static":
        prefixes = plan.branch_blocks[branch.name], f"{plan.nodes[router].address}/32"
        plan.add(HUB, *(plan.route(HUB, prefix, router) for prefix in prefixes))
        if not plan.find(HUB, OspfLine, words="redistribute kernel"):
            _redistribute_static_routes(plan)
        words += ", and wan1 redistributes its routes into OSPF"
    plan.design[_HEADING].append(f"{words}.")


def _redistribute_static_routes(plan: SitePlan) -> None:
    """Have the hub redistribute its static routes to the site's own block, and not those of the tunnels' ends."""
    from_site = PrefixEntry(name="BRANCHES", sequence=10, prefix=plan.block, le=32)
    plan.add(HUB, from_site, MapEntry(name="BRANCHES", sequence=10, prefix_list="BRANCHES"))
    plan.add(HUB, OspfLine(words="redistribute kernel", value="route-map BRANCHES"))


def _add_area(plan: SitePlan, branch: Branch, area: int) -> None:
    """Make a branch an OSPF area of its own, which the hub sums up."""
    router, block = branch_router(branch), plan.branch_blocks[branch.name]
    start_ospf(plan, router, area)
    run_ospf_on(plan, plan.link(HUB, router), area)
    for lan in plan.lans_of(router):
        announce_in_ospf(plan, lan, area)
        del plan.announced[lan.name]
    plan.add(HUB, OspfLine(words=f"area {area} range {block}"))
    if is_stub := plan.rng.random() < 0.5:
        for each in (HUB, router):
            plan.add(each, Stub(area=area))
    kind = "stub area" if is_stub else "area"
    plan.design[_HEADING].append(f"{branch.name.title()} is OSPF's {kind} {area}, which wan1 sums up as its block.")


def _add_bgp(plan: SitePlan, branch: Branch) -> None:
    """Peer a branch with a core over its leased line and with the hub over its tunnel. Both redistribute it."""
    router, asn = branch_router(branch), plan.asn + plan.rng.randint(1, 90)
    own: list[str | tuple[str, int]] = [(plan.branch_blocks[branch.name], 24), f"{plan.nodes[router].address}/32"]
    start_bgp(plan, router, asn)
    plan.add(
        router, *(Announcement(prefix=lan.subnet) for lan in plan.lans_of(router)), Announcement(prefix=str(own[1]))
    )
    steers_by_med = plan.rng.random() < 0.5
    metrics, meds = (sorted(plan.rng.sample(range(20, 400, 10), 2)) for _ in range(2))
    for place, hub in enumerate((plan.cores[0], HUB)):
        link = plan.link(hub, router)
        start_bgp(plan, hub, plan.asn)
        peer_over(plan, link)
        plan.add(
            hub, Announcement(prefix=ANYWHERE), OspfLine(words="redistribute bgp", value=f"metric {metrics[place]}")
        )
        add_filter(plan, hub, link, "in", own)
        add_filter(plan, hub, link, "out", [ANYWHERE])
        add_filter(plan, router, link, "in", [ANYWHERE], None if steers_by_med else meds[1 - place])
        add_filter(plan, router, link, "out", own)
        if steers_by_med:
            med = MapClause(name=filter_name(router, "out"), sequence=10, words="set metric", value=str(meds[place]))
            plan.add(hub, med)
    plan.design[_HEADING].append(
        f"{branch.name.title()}, AS {asn}, has eBGP sessions with {plan.cores[0]} over its leased line and with wan1 "
        "over its tunnel, which is a standby link. Both give it a default route, and redistribute its routes into "
        "OSPF. What wan1 itself or another branch sends there may take the tunnel."
    )


def _add_breakout(plan: SitePlan, branch: Branch) -> None:
    """Send the guests' traffic straight to the provider, by their addresses or by a mark that the firewall sets."""
    router, guests = branch_router(branch), plan.lans[f"{branch.name}-guest"]
    line, table = plan.link("isp1", router), plan.rng.choice([10, 20, 100, 200])
    dev, first = line.end(router).dev, plan.rng.choice([90, 100, 500, 1000])
    plan.add(router, Route(prefix=ANYWHERE, via=line.end("isp1").address, dev=dev, table=table))
    plan.add(router, PolicyRule(priority=first, destination=plan.block))
    if branch.breakout == "source":
        plan.add(router, PolicyRule(priority=first + 10, source=guests.subnet, table=table))
    else:
        plan.add(router, MarkRule(priority=first + 10, mark=plan.rng.randint(2, 9), table=table))
        plan.add(router, Tunable(path="ipv4/conf/all/src_valid_mark", value=1))
    plan.add(router, Sysctl(name=f"conf.{dev}.rp_filter", on=True))
    plan.public_source[guests.name] = line.end(router).address
    plan.design[_HEADING].append(
        f"{guests.name} leaves straight by {router}'s line to the provider, under that line's address."
    )
