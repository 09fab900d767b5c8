"""Faults that show only in how packets fare: asymmetry, one bad path of two, MTUs, marks and duplicates."""

from typing import Any

from netarena_gym.envs.incident.config.firewall import FilterRule
from netarena_gym.envs.incident.config.frr import InterfaceLine
from netarena_gym.envs.incident.config.kernel import MarkRule, Tunnel
from netarena_gym.envs.incident.faults.base import IncidentFault, Scene
from netarena_gym.envs.incident.faults.places import access_links, admitted, rules
from netarena_gym.envs.incident.site.extra_rules import extra_rule
from netarena_gym.envs.incident.site.plan import HUB, Lan, Link
from netarena_gym.netmodel.addresses import offset
from netarena_gym.netmodel.settings import Address, Mtu, PolicyRule, Route, StaticArp
from netarena_gym.netmodel.tunables import Tunable


class _PathFault(IncidentFault):
    family = "path"


def lose_large_packets(scene: Scene, link: Link, **fields: Any) -> None:
    """Record that a link's lower end has a small MTU, which OSPF has been told to ignore. Its adjacency stays up."""
    port = link.segment.ports[1]
    scene.require(scene.plan.find(port.node, InterfaceLine, dev=port.dev))
    wrong = Mtu(dev=port.dev, size=scene.pick([1400, 1450, 1480]))
    scene.inject(port.node, "interface", wrong=[wrong], right=scene.plan.find(port.node, Mtu, dev=port.dev), **fields)


def misroute(scene: Scene, host: str, towards: Lan) -> None:
    """Record that a host has a route to one subnet by way of a router that has been retired."""
    segment = scene.plan.lan_of(host).segment
    scene.require(not scene.plan.has_own_routes(host))
    route = Route(prefix=towards.subnet, via=scene.plan.unused_address(segment), dev=segment.port(host).dev)
    scene.inject(host, "route", wrong=[route])


def _needs_path_mtu_discovery(scene: Scene) -> None:
    """Require a branch whose traffic crosses a tunnel, and whose router does not clamp TCP's segments."""
    tunnels = (link for link in scene.plan.links if link.medium == "tunnel" and not link.is_standby)
    scene.require(any(not rules(scene.plan, "clamp", node=link.routers[1]) for link in tunnels))


class StatefulOnAsymmetricPath(_PathFault, name="stateful_on_asymmetric_path"):
    """One of two cores drops what belongs to no connection that it knows, and sees only one direction of many."""

    needs = ("balanced",)

    def inject(self, scene: Scene) -> None:
        core = scene.pick(scene.plan.cores)
        scene.inject(
            core, "filter", wrong=[extra_rule(scene.plan, core, "forward", states=("invalid",), action="drop")]
        )


class EcmpMemberBad(_PathFault, name="ecmp_member_bad"):
    """One of two equal paths loses the large packets that take it, while its adjacency stays up."""

    needs = ("balanced",)

    def inject(self, scene: Scene) -> None:
        lose_large_packets(scene, scene.pick(access_links(scene, standby=False)))


class IcmpErrorsNotRelated(_PathFault, name="icmp_errors_not_related"):
    """A firewall admits established connections and not their ICMP errors, so large replies die at a tunnel."""

    needs, weight = ("tunnel",), 2

    def inject(self, scene: Scene) -> None:
        _needs_path_mtu_discovery(scene)
        router = scene.plan.lans["apps"].gateway.node
        placed = scene.pick(
            e for e in rules(scene.plan, "established", node=router, guards="forward") if e.rule.stack != "ip6tables"
        )
        scene.alter(router, "filter", placed.rule, {"states": ("established",)}, may_stay=True)


class FragmentationNeededBlocked(_PathFault, name="fragmentation_needed_blocked"):
    """A node drops ICMP's "destination unreachable", which a tunnel's smaller MTU needs."""

    needs, weight = ("tunnel",), 2

    def inject(self, scene: Scene) -> None:
        _needs_path_mtu_discovery(scene)
        node, hook = scene.pick([(scene.plan.cores[0], "forward"), ("wiki", "input")])
        scene.require(scene.plan.lans["apps"].gateway.node != node)
        scene.inject(
            node, "filter", wrong=[extra_rule(scene.plan, node, hook, protocol="icmp", icmp_types=(3,), action="drop")]
        )


class TunnelRemoteStale(_PathFault, name="tunnel_remote_stale"):
    """One end of a tunnel sends to an address that the other end no longer has."""

    needs = ("tunnel",)

    def inject(self, scene: Scene) -> None:
        router, tunnel = scene.pick((r, each) for r in scene.plan.routers for each in scene.plan.find(r, Tunnel))
        scene.alter(router, "interface", tunnel, {"remote": offset(tunnel.remote, scene.pick([1, 2, 3]))})


class TunnelUnderlayUnrouted(_PathFault, name="tunnel_underlay_unrouted"):
    """The hub lacks the route to a tunnel's far end, and sends the tunnel's own packets into the site."""

    needs = ("tunnel",)

    def inject(self, scene: Scene) -> None:
        tunnel = scene.pick(scene.plan.find(HUB, Tunnel))
        scene.inject(HUB, "route", right=scene.plan.find(HUB, Route, prefix=f"{tunnel.remote}/32"))


class MarkIgnoredByRpFilter(_PathFault, name="mark_ignored_by_rp_filter"):
    """A mark steers the guests' traffic, and the reverse-path filter checks their replies without it."""

    needs = ("mark breakout",)

    def inject(self, scene: Scene) -> None:
        router = scene.pick(each for each in scene.plan.routers if scene.plan.find(each, MarkRule))
        switch = scene.pick(scene.plan.find(router, Tunable, path="ipv4/conf/all/src_valid_mark"))
        scene.alter(router, "route", switch, {"value": 0}, may_stay=True)


class MarkMismatch(_PathFault, name="mark_mismatch"):
    """The firewall sets one mark, and the routing rule looks for another."""

    needs = ("mark breakout",)

    def inject(self, scene: Scene) -> None:
        router, rule = scene.pick((r, each) for r in scene.plan.routers for each in scene.plan.find(r, MarkRule))
        scene.alter(router, "route", rule, {"mark": rule.mark + 8}, may_stay=True, also=((router, "filter"),))


class BreakoutRulesOutOfOrder(_PathFault, name="breakout_rules_out_of_order"):
    """The rule that keeps the site's own traffic in the main table comes after the one for the guests' table."""

    needs = ("breakout",)

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        router, rule = scene.pick(
            (r, e) for r in plan.routers for e in plan.find(r, PolicyRule, destination=plan.block)
        )
        scene.alter(router, "route", rule, {"priority": rule.priority + 20}, may_stay=True)


class HostRouteStale(_PathFault, name="host_route_stale"):
    """A host has a route of its own to one subnet, by way of a router that has been retired."""

    weight, is_quiet = 2, True

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        ends = ((usage.source, usage.target) for usage, _ in admitted(scene))
        host, other = scene.rng.sample(scene.pick(e for e in ends if not any(plan.nodes[n].is_foreign for n in e)), 2)
        misroute(scene, host, plan.lan_of(other))


class DuplicateAddress(_PathFault, name="duplicate_address"):
    """A server still has its neighbour's address as a second one, and answers for it first."""

    weight, is_quiet = 2, True

    def inject(self, scene: Scene) -> None:
        plan = scene.plan
        lan = scene.pick(
            each for each in plan.inside if each.role == "server" and each.name != "infra" and each.hosts[1:]
        )
        scene.require(not plan.find(lan.gateway.node, StaticArp, dev=lan.gateway.dev))
        # Mininet plugs hosts in by name, and the one on the later port answers ARP first. So this is no race.
        victim, thief = sorted(scene.rng.sample(lan.segment.hosts, 2), key=lambda port: port.node)
        scene.require(not plan.find(thief.node, FilterRule))
        scene.reserve(lan.name)
        scene.inject(thief.node, "address", wrong=[Address(dev=thief.dev, cidr=lan.segment.cidr(victim))])
