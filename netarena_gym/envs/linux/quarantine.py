"""Parts of a network that are cut off on purpose, by the very means that are faults elsewhere.

They make blanket resets unsafe: bringing every link up, or flushing every odd route, lets traffic through.
"""

from netarena_gym.envs.linux.blueprint import Blueprint
from netarena_gym.netmodel.settings import LinkDown, Route, StaticArp

_CHANCE = 0.75
_MIN_OPEN_SUBNETS = 2
_NOBODY = "02:00:00:00:00:00"


def quarantine(plan: Blueprint) -> None:
    """Perhaps shut one subnet down, and perhaps null-route one host.

    It must run before any other intent is written, so that those leave the subnet and the host out.
    """
    if plan.rng.random() < _CHANCE:
        _shut_a_subnet(plan)
    if plan.rng.random() < _CHANCE:
        _null_route_a_host(plan)


def _shut_a_subnet(plan: Blueprint) -> None:
    """Take a router's interface to one LAN down, and add the intents that the LAN stays cut off."""
    candidates = [lan for lan in plan.open_lans[1:] if lan.gateway.dev != "r0-eth1"]
    if candidates and len(plan.open_lans) > _MIN_OPEN_SUBNETS:
        lan = plan.rng.choice(candidates)
        plan.open_lans.remove(lan)
        plan.add(lan.gateway.node, LinkDown(dev=lan.gateway.dev))
        plan.intend([lan], lan.name)
        plan.intend(plan.open_lans, lan.hosts[0].node, allowed=False)
        plan.intend([lan], plan.rng.choice(plan.open_lans).name, allowed=False)


def _null_route_a_host(plan: Blueprint) -> None:
    """Cut one host off at its router, by a blackhole route or a false ARP entry, and add the intents for that."""
    if crowded := [lan for lan in plan.open_lans if len(lan.hosts) > 1]:
        lan = plan.rng.choice(crowded)
        host = plan.rng.choice(lan.hosts[1:])
        blackhole = Route(prefix=f"{host.address}/32", kind="blackhole")
        null_mac = StaticArp(dev=lan.gateway.dev, address=host.address, mac=_NOBODY)
        plan.add(lan.gateway.node, null_mac if plan.rng.randrange(3) == 2 else blackhole)
        plan.intend([lan], host.node)
        plan.intend([other for other in plan.open_lans if other is not lan], host.node, allowed=False)
        plan.quarantined = host.node
