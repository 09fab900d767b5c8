"""Requests to bring up nodes that are cabled and have no configuration yet.

The network is generated with the new nodes in it, so that they have their place in its policy. Then every setting that
mentions them is taken out of the starting configuration.
"""

from collections.abc import Collection, Sequence

from netarena_gym.envs.buildout.operations.base import FILTERS, Phase, RequestKind
from netarena_gym.envs.buildout.planner import Planner
from netarena_gym.envs.buildout.steps import Step
from netarena_gym.envs.linux.symptoms import node_list, node_order
from netarena_gym.netmodel.addresses import ANYWHERE, contains
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.settings import MAIN_TABLE, Address, LinkDown, PolicyRule, Route, Setting, Sysctl
from netarena_gym.netmodel.topology import Segment

_FILTERS = (FirewallRule, PolicyRule)
_SAFE_ORDER = (*_FILTERS, Address, LinkDown, Sysctl, Route)


class NewHost(RequestKind, name="new_host"):
    """Configure a host that has been plugged into a subnet."""

    family, phase = "connect", Phase.CONNECT

    def generate(self) -> None:
        """Take one host's settings out of the start, and plan the steps that put them back."""
        planner = self.planner
        lan = planner.pick(
            lan for lan in planner.lans if len(planner.hosts(lan)) > 1 and _has_no_new_host(planner, lan)
        )
        host = planner.pick(planner.hosts(lan))
        _unconfigure(planner, [host.node], [])
        self.request(f"Bring up the new host {host.node} in {lan.name}.", lan, host, newcomers=[host.node])


class NewSubnet(RequestKind, name="new_subnet"):
    """Bring up a subnet and its hosts on a router that is in use, with routes to it and its part of the policy."""

    family, phase = "connect", Phase.CONNECT
    reads_on_gateways, reads_on_routers = FILTERS, ("ip route",)

    def generate(self) -> None:
        """Take a subnet and its hosts out of the start, and plan the steps that bring them up."""
        planner = self.planner
        lan = planner.pick(_lans_without_a_role(planner))
        hosts = [port.node for port in lan.hosts]
        _unconfigure(planner, hosts, [lan])
        text = f"Bring up the new subnet {lan.name} on {lan.gateway.node}, with {node_list(hosts)}."
        self.request(text, lan, *lan.hosts, newcomers=hosts)


class NewSite(RequestKind, name="new_site"):
    """Bring up a router, its uplinks, its subnets and their hosts."""

    family, phase = "connect", Phase.CONNECT
    reads_on_gateways, reads_on_routers = FILTERS, ("ip route",)

    def generate(self) -> None:
        """Take a router with its subnets, links and hosts out of the start, and plan the steps that bring them up."""
        planner, candidates = self.planner, _lans_without_a_role(self.planner)
        router = planner.pick(
            lan.gateway.node for lan in candidates if self._can_be_a_new_site(lan.gateway.node, candidates)
        )
        segments = self._segments_of(router)
        lans, hosts = [each for each in segments if each.switched], [port for each in segments for port in each.hosts]
        nodes = [router, *(port.node for port in hosts)]
        _unconfigure(planner, nodes, segments)
        parts = f"{', '.join(lan.name for lan in lans)} and {node_list(nodes[1:])}"
        self.request(f"Bring up the new site: the router {router}, with {parts}.", *segments, *hosts, newcomers=nodes)

    def _segments_of(self, router: str) -> list[Segment]:
        """Return the subnets and links that a router is attached to."""
        return [each for each in self.planner.plan.cabling.segments if any(port.node == router for port in each.ports)]

    def _can_be_a_new_site(self, router: str, candidates: list[Segment]) -> bool:
        """Return whether a router's LANs are all in `candidates`, and it carries no other router's traffic."""
        segments = self._segments_of(router)
        addresses = {segment.port(router).address for segment in segments}
        own = {segment.subnet for segment in self.planner.plan.cabling.segments if not segment.switched}
        own |= {segment.subnet for segment in segments}
        return all(segment in candidates for segment in segments if segment.switched) and not any(
            self.planner.settings(other, Route, lambda route: route.via in addresses and route.prefix not in own)
            for other in self.planner.plan.cabling.routers
        )


def _lans_without_a_role(planner: Planner) -> list[Segment]:
    """Return the LANs that a request may treat as new: those that have no special role in the network.

    Such a LAN is not behind the site's firewall, has no quarantined host, and is in no earlier request to bring up.
    """
    return [
        lan for lan in planner.unguarded if len(planner.hosts(lan)) == len(lan.hosts) and _has_no_new_host(planner, lan)
    ]


def _has_no_new_host(planner: Planner, lan: Segment) -> bool:
    """Return whether a subnet has no host that an earlier request brings up."""
    return not any(port.node in request.newcomers for request in planner.requests for port in lan.hosts)


def _unconfigure(planner: Planner, nodes: Collection[str], segments: Sequence[Segment]) -> None:
    """Take these nodes and segments out of the starting configuration, and plan the steps that bring them up."""
    cabling = planner.plan.cabling
    ports = [port for each in cabling.segments for port in each.ports if port.node in nodes or each in segments]
    devs, steps = {port.dev for port in ports}, []
    for node, settings in list(planner.start.items()):
        gone = [each for each in settings if node in nodes or _mentions(each, devs, segments)]
        down = [LinkDown(dev=port.dev) for port in ports if port.node == node]
        if gone:
            planner.set_start(node, (*(each for each in settings if each not in gone), *down))
        steps += [Step(node=node, removed=each) for each in down]
        steps += [
            Step(node=node, added=each) for each in _settings_to_restore(planner, node, gone, is_new=node in nodes)
        ]

    def safe_order(step: Step) -> tuple[object, ...]:
        """Sort filters first, so that nothing is connected before it is filtered, and then routers before hosts."""
        kind = type(step.settings[0])
        is_host = step.node not in cabling.routers
        return kind not in _FILTERS, is_host, node_order(step.node), _SAFE_ORDER.index(kind)

    for step in sorted(steps, key=safe_order):
        planner.change(step.node, add=step.added, remove=step.removed)


def _mentions(setting: Setting, devs: Collection[str], segments: Sequence[Segment]) -> bool:
    """Return whether a setting names one of these interfaces, or a prefix within one of these segments."""
    fields = vars(setting)
    prefixes = [fields[name] for name in ("prefix", "source", "destination") if name in fields]
    return any(fields.get(name) in devs for name in ("dev", "incoming", "outgoing")) or any(
        contains(segment.subnet, prefix) for prefix in prefixes for segment in segments
    )


def _settings_to_restore(planner: Planner, node: str, settings: list[Setting], is_new: bool) -> list[Setting]:
    """Return those of a node's removed settings that must be put back.

    Decoys are left out, and so are routes that no host needs. A new router gets a single default route.
    """
    lans = {lan.subnet for lan in planner.plan.cabling.lans}
    is_new_router = is_new and node in planner.plan.cabling.routers
    kept: dict[object, Setting] = {}
    for each in settings:
        match each:
            case Address():
                kept[each] = each.model_copy(update={"metric": 0})
            case Route(via=str()) if each.table == MAIN_TABLE and each.prefix in {*lans, ANYWHERE}:
                prefix = ANYWHERE if is_new_router else each.prefix
                kept.setdefault(prefix, each.model_copy(update={"prefix": prefix, "metric": 0}))
            case Sysctl(name="ip_forward") | PolicyRule(action="prohibit"):
                kept[each] = each
            case FirewallRule() if not is_new_router:
                kept[each] = each
    return list(kept.values())
