"""IPv6 beside IPv4, on a part of the site and with static routes."""

import itertools

from netarena_gym.envs.incident.config.kernel import ANYWHERE_IN_IPV6, Ipv6Address, Ipv6Route
from netarena_gym.envs.incident.site.layout import OUTSIDE
from netarena_gym.envs.incident.site.plan import EDGE, Lan, Link, SitePlan, in_ipv6
from netarena_gym.netmodel.tunables import Tunable

_DUAL_STACK_LANS = ("staff", "apps", "dmz", OUTSIDE)
_IPV4_ONLY = ("erp", "sftp", "partner", "extdns")


def add_ipv6(plan: SitePlan) -> None:
    """Give some subnets IPv6 too, and route it along the primary links."""
    lans = [lan for name, lan in plan.lans.items() if name in _DUAL_STACK_LANS]
    routed: set[str] = set()
    for lan in lans:
        _address_lan(plan, lan)
        path = ["isp1", *plan.path(EDGE, lan.gateway.node)] if lan.name != OUTSIDE else ["isp1", EDGE]
        for upper, lower in itertools.pairwise(path):
            link = plan.link(upper, lower)
            if not link.subnet6:
                _address_link(plan, link)
            if lan.name != OUTSIDE and upper != "isp1":
                plan.add(upper, _route(link, upper, str(lan.subnet6)))
        routed.update(path)
    plan.add("isp1", _route(plan.uplinks[0], "isp1", plan.block6))
    for router in sorted(routed):
        plan.add(
            router, Tunable(path="ipv6/conf/all/forwarding", value=1), Tunable(path="ipv6/icmp/ratelimit", value=0)
        )
    plan.design["IPv6"].append(
        f"The site's block is {plan.block6}. The subnets and hosts with an IPv6 address in the inventory must work in "
        "both versions of IP, under the same access policy, and the others have only IPv4. IPv6 has static routes "
        "along the primary links, no NAT and no redundancy."
    )


def _address_lan(plan: SitePlan, lan: Lan) -> None:
    """Give a subnet's router and most of its hosts an IPv6 address."""
    third = lan.subnet.split(".")[2]
    lan.subnet6 = "2001:db8:ffff:1::/64" if lan.name == OUTSIDE else f"2001:db8:{plan.number}:{third}::/64"
    for port in lan.segment.ports:
        if port.node in _IPV4_ONLY or plan.nodes[port.node].is_extra:
            continue
        plan.add(port.node, Ipv6Address(dev=port.dev, cidr=f"{in_ipv6(lan.subnet6, port)}/64"))
        if port is not lan.gateway:
            plan.nodes[port.node].address6 = in_ipv6(lan.subnet6, port)
            plan.add(port.node, Ipv6Route(prefix=ANYWHERE_IN_IPV6, via=in_ipv6(lan.subnet6, lan.gateway), dev=port.dev))


def _address_link(plan: SitePlan, link: Link) -> None:
    """Give a link IPv6 addresses, and its lower end a default route."""
    number = link.name.removeprefix("link").zfill(2).rjust(4, "f")
    link.subnet6 = f"2001:db8:{'ffff' if link in plan.uplinks else plan.number}:{number}::/64"
    for port in link.segment.ports:
        plan.add(port.node, Ipv6Address(dev=port.dev, cidr=f"{in_ipv6(link.subnet6, port)}/64"))
    plan.add(link.routers[1], _route(link, link.routers[1], ANYWHERE_IN_IPV6))


def _route(link: Link, router: str, prefix: str) -> Ipv6Route:
    """Return a route on a router to a link's far end."""
    return Ipv6Route(prefix=prefix, via=in_ipv6(str(link.subnet6), link.far_end(router)), dev=link.end(router).dev)
