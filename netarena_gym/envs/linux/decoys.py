"""Decoys: healthy configuration that looks like a fault, so that a diagnosis cannot stop at the first unusual line."""

from netarena_gym.envs.linux.blueprint import Blueprint
from netarena_gym.netmodel.settings import Mtu, PolicyRule, Qdisc, Route, StaticArp, Sysctl

_CHANCE = 0.2
POLICY_TABLES = range(10, 200, 10)


def add_decoys(plan: Blueprint) -> None:
    """Add each sort of decoy to a network, or not, by chance."""
    for decoy in (_blackhole, _pinned_arp, _roomy_queue, _jumbo_link, _strict_source_check, _nft_table, _policy_route):
        if plan.rng.random() < _CHANCE:
            decoy(plan)


def _blackhole(plan: Blueprint) -> None:
    """Add a blackhole route to an unused subnet."""
    plan.add(plan.rng.choice(plan.cabling.routers), Route(prefix=plan.cabling.spare_subnets[1], kind="blackhole"))


def _pinned_arp(plan: Blueprint) -> None:
    """Add a static ARP entry that has the right MAC address."""
    lan = plan.rng.choice(plan.open_lans)
    ours, theirs = plan.rng.sample([lan.gateway, plan.any_host(lan)], 2)
    plan.add(ours.node, StaticArp(dev=ours.dev, address=theirs.address, mac=theirs.mac))


def _roomy_queue(plan: Blueprint) -> None:
    """Add a qdisc that is too large to hold traffic back."""
    port = plan.rng.choice(plan.cabling.segments).gateway
    bucket = Qdisc(dev=port.dev, bits_per_second=10**10, burst=2**22, limit=2**23)
    plan.add(port.node, plan.rng.choice([bucket, Qdisc(dev=port.dev, limit=1000)]))


def _jumbo_link(plan: Blueprint) -> None:
    """Give both ends of a link between routers an MTU of 9000."""
    if links := [segment for segment in plan.cabling.segments if not segment.switched]:
        for port in plan.rng.choice(links).ports:
            plan.add(port.node, Mtu(dev=port.dev, size=9000))


def _strict_source_check(plan: Blueprint) -> None:
    """Turn on `rp_filter` on a router's interface to a LAN."""
    port = plan.rng.choice(plan.cabling.lans).gateway
    plan.add(port.node, Sysctl(name=f"conf.{port.dev}.rp_filter", on=True))


def _nft_table(plan: Blueprint) -> None:
    """Add an nftables rule that drops the traffic of an unused subnet."""
    router, relic = plan.rng.choice(plan.cabling.routers), plan.cabling.spare_subnets[1]
    plan.add_rule(
        router, nft_table=plan.nft_table, target="DROP", **{plan.rng.choice(["source", "destination"]): relic}
    )


def _policy_route(plan: Blueprint) -> None:
    """Route one subnet's traffic to another by a table of its own, and maybe by another shortest path."""
    source, target = plan.rng.sample(plan.open_lans, 2)
    router, table = source.gateway.node, plan.rng.choice(POLICY_TABLES)
    isolates = any(isinstance(setting, PolicyRule) for setting in plan.added[router])
    if isolates or any(port.node == plan.quarantined for port in target.hosts):
        return  # It could bypass what keeps them apart.
    if ways := plan.shortest_ways(router, target):
        way = plan.rng.choice(ways)
        plan.add(router, Route(prefix=target.subnet, via=way.via, dev=way.dev, table=table))
    else:
        plan.add(router, Route(prefix=target.subnet, dev=target.gateway.dev, table=table))
    plan.add(router, PolicyRule(priority=plan.free_priority(router), source=source.subnet, table=table))
