"""Faults that only IPv6 shows."""

from netarena_gym.envs.incident.config.kernel import ANYWHERE_IN_IPV6, Ipv6Route
from netarena_gym.envs.incident.faults.base import IncidentFault, Scene
from netarena_gym.envs.incident.faults.filters import lose
from netarena_gym.envs.incident.faults.places import admitting_rule, rules
from netarena_gym.envs.incident.intents import INTERNET
from netarena_gym.envs.incident.task import RepairPhase
from netarena_gym.netmodel.tunables import Tunable


class _Ipv6Fault(IncidentFault):
    family, needs = "ipv6", ("ipv6",)


class NeighbourDiscoveryFiltered(_Ipv6Fault, name="neighbour_discovery_filtered"):
    """A router's firewall admits only one of the two messages by which IPv6 finds its neighbours."""

    def inject(self, scene: Scene) -> None:
        placed = scene.pick(
            e for e in rules(scene.plan, "discovery") if e.node in scene.plan.routers and 135 in e.rule.icmp_types
        )
        wrong = [placed.rule.but(icmp_types=(136,))] if placed.rule.icmp_types[1:] else []
        scene.inject(placed.node, "filter", wrong=wrong, right=[placed.rule], may_stay=True)


class Ipv6Unguarded(_Ipv6Fault, name="ipv6_unguarded"):
    """A subnet's firewall guards IPv4 alone."""

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        jumps = (e for e in rules(plan, "jump") if e.guards in ("staff", "apps") and e.rule.stack != "iptables")
        placed = scene.pick(each for each in jumps if plan.lans[each.guards].subnet6)
        wrong = [placed.rule.but(version=4)] if placed.rule.stack == "nft" else []
        scene.inject(placed.node, "filter", wrong=wrong, right=[placed.rule], phase=RepairPhase.CLOSE, may_stay=True)


class Ipv6RuleMissing(_Ipv6Fault, name="ipv6_rule_missing"):
    """A service is admitted in IPv4, and nobody has added the same rule for IPv6."""

    is_guessable = True

    def inject(self, scene: Scene) -> None:
        lose(scene, admitting_rule(scene, version=6))


class Ipv6ExceptionMissing(_Ipv6Fault, name="ipv6_exception_missing"):
    """A host is denied in IPv4 what its subnet is allowed, and nobody has added the same exception for IPv6."""

    weight = 2

    def inject(self, scene: Scene) -> None:
        denying = (each for each in rules(scene.plan, "clause", guards=INTERNET) if each.rule.action == "drop")
        lose(scene, scene.pick(each for each in denying if ":" in each.sources[0]), RepairPhase.CLOSE)


class Ipv6RouteMissing(_Ipv6Fault, name="ipv6_route_missing"):
    """A router lacks the IPv6 route to a subnet, and sends its traffic back by the default route."""

    def inject(self, scene: Scene) -> None:
        routes = ((router, route) for router in scene.plan.routers for route in scene.plan.find(router, Ipv6Route))
        staff = scene.plan.lans["staff"].subnet6
        router, route = scene.pick(each for each in routes if each[1].prefix in (staff, ANYWHERE_IN_IPV6))
        scene.require(route.prefix == staff or router == "fw1")
        scene.inject(router, "route", right=[route])


class HostIpv6RouteMissing(_Ipv6Fault, name="host_ipv6_route_missing"):
    """A host has lost its default route in IPv6. Most programs fall back to IPv4, and hide that."""

    is_quiet = True

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        ends = (node for usage in plan.usages if ":" in usage.address for node in (usage.source, usage.target))
        host = scene.pick(node for node in dict.fromkeys(ends) if not plan.nodes[node].is_foreign)
        scene.inject(host, "route", right=plan.find(host, Ipv6Route))


class Ipv6ForwardingOff(_Ipv6Fault, name="ipv6_forwarding_off"):
    """A router forwards IPv4, and not IPv6."""

    def inject(self, scene: Scene) -> None:
        path = "ipv6/conf/all/forwarding"
        router, switch = scene.pick(
            (r, each) for r in scene.plan.routers for each in scene.plan.find(r, Tunable, path=path)
        )
        scene.alter(router, "route", switch, {"value": 0})
