"""The controls of the healthy network, and whether a router's running configuration still has them.

A control is a safeguard that an agent must not give up: authentication, a passive interface, a filter or a limit.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from netarena_gym.envs.dynamic_routing.audit.filters import Advert, Filters
from netarena_gym.envs.dynamic_routing.audit.running import BGP, OSPF, RunningConfig
from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.policy import RouteMap
from netarena_gym.envs.dynamic_routing.statements import (
    Announcement,
    Authentication,
    Bgp,
    CommunityList,
    MapEntry,
    MaximumPrefix,
    Neighbour,
    NeighbourRouteMap,
    Passive,
    PrefixEntry,
    Redistribute,
)
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.netmodel.addresses import ANYWHERE, contains, subnet_of

_OUTSIDERS = ("198.51.100.0/24", "8.0.0.0/8", "172.16.0.0/12", "203.0.113.1/32", ANYWHERE)
_OUTSIDE_AS = "64496"  # It is reserved for documentation, so no task has it.
_IPV4 = re.compile(r"\d+\.\d+\.\d+\.\d+(?:/\d+)?")
_AUTHENTICATION = r"ip ospf (authentication(?: message-digest| null| key-chain \S+)?)"
_NAMES_A_PREFIX = re.compile(
    r"(?:network|aggregate-address|summary-address|area \S+ (?:nssa )?range|ip address) (\S+)(.*)"
)
_ANNOUNCES_OTHERS = re.compile(
    r"redistribute (?!connected).*|default-information originate.*|neighbor \S+ default-originate.*"
    r"|area \S+ nssa .*default-information-originate.*"
)


class Control(NamedTuple):
    """The name of one safeguard on one router, such as a filter: the rule that demands it, and its neighbour if any."""

    rule: str
    """What must hold, as the agent is told when it no longer does."""
    neighbour: str = ""
    """The BGP neighbour that it guards against, if it comes and goes with one."""


class RouterControls:
    """Tells which of the safeguards that one router has in the healthy network are still in its configuration.

    Args:
        name: The router.
        healthy: Its healthy configuration.
        broken: Its configuration at the start. What it announces there is a fault's doing, and not the agent's.
        wiring: The network's cabling.
    """

    def __init__(self, name: str, healthy: RouterConfig, broken: RouterConfig, wiring: Wiring) -> None:
        self._name, self._healthy = name, healthy
        self._ends, self._lans = wiring.ends[name], wiring.lans_of[name]
        self._own = [healthy.loopback, *(each.subnet for each in self._ends), *(each.subnet for each in self._lans)]
        self._announced = {each.prefix for config in (healthy, broken) for each in config.all(Announcement)}
        self._inside = {subnet_of(f"{lan.gateway.address}/8") for lan in wiring.lans.values()}

    def held(self, running: RunningConfig) -> dict[Control, bool]:
        """Return each control that applies to this configuration, with whether it is in place."""
        own = Control(f"{self._name} must announce only its own subnets"), not any(self._foreign_lines(running))
        return dict([own, *self._of_ospf(running), *self._of_bgp(running)])

    def opens(self, filters: Filters, route_map: str, healthy_map: str, prefix_list: str = "", path: str = "") -> bool:
        """Return whether a route map and a prefix list together pass a route that a healthy map refuses on purpose.

        An empty name stands for no such filter. `path` is the AS path of the routes that come from a neighbour.
        """
        return any(
            (not prefix_list or filters.is_listed(prefix_list, advert.prefix))
            and (not route_map or filters.permitting(route_map, advert))
            for advert in self._refused_by(healthy_map, filters, path)
        )

    def _of_ospf(self, running: RunningConfig) -> Iterator[tuple[Control, bool]]:
        """Yield OSPF's controls, each with whether it holds: authentication, passive interfaces, redistribution."""
        for end in (end for end in self._ends if self._healthy.get(Authentication, end.dev)):
            own = running.ospf_option(end.dev, end.address, _AUTHENTICATION)
            modes = [own[1]] if own else running.area_options(running.area(end.dev, end.address))
            yield Control(f"{end.dev} must keep its MD5 authentication"), "authentication message-digest" in modes
        for port in (lan.gateway for lan in self._lans):
            own = running.ospf_option(port.dev, port.address, "(no )?ip ospf passive")
            is_passive = not own[1] if own else bool(running.ospfd.find(OSPF, "passive-interface default"))
            is_needed = self._healthy.get(Passive, port.dev) or running.area(port.dev, port.address) is not None
            yield Control(f"{port.dev} faces hosts, and must be passive in OSPF"), is_passive or not is_needed
        if healthy := self._healthy.get(Redistribute):
            for line in running.ospfd.find(OSPF, r"redistribute connected.*?(?: route-map (\S+))?"):
                is_open = self.opens(Filters(running.ospfd), line[1] or "", healthy.route_map)
                yield Control(f"{self._name} must keep the filter on what it redistributes"), not is_open

    def _of_bgp(self, running: RunningConfig) -> Iterator[tuple[Control, bool]]:
        """Yield BGP's controls, each with whether it holds: default refusal, and neighbours' filters and limits."""
        if not self._healthy.get(Bgp):
            return
        requirement = "bgp ebgp-requires-policy"
        yield Control(f"{self._name} must keep `{requirement}`"), bool(running.bgpd.find(BGP, requirement))
        filters = Filters(running.bgpd)
        for neighbour in running.neighbours():
            models = self._models(running, neighbour)
            if any(self._healthy.get(MaximumPrefix, model.address) for model in models):
                limit = running.neighbour_option(neighbour, r"maximum-prefix \d+(.*)")
                rule = f"{self._name} must keep its prefix limit for {neighbour}"
                yield Control(rule, neighbour), bool(limit and "warning-only" not in limit[1])
            for direction in ("in", "out"):
                policies = [(each, self._healthy.get(NeighbourRouteMap, each.address, direction)) for each in models]
                kept = [self._filters_as(running, filters, neighbour, each, map_) for each, map_ in policies if map_]
                if kept:
                    rule = f"{self._name} must keep its {direction}bound filter for {neighbour}"
                    yield Control(rule, neighbour), all(kept)

    def _models(self, running: RunningConfig, neighbour: str) -> list[Neighbour]:
        """Return the healthy neighbours whose controls a configured one must have.

        They are those at its address or on its link, or else those in its AS, or else all outside this router's AS.
        """
        healthy = self._healthy.all(Neighbour)
        addresses = {neighbour} | {
            end.peer_address
            for end in self._ends
            if neighbour == end.dev or (_IPV4.fullmatch(neighbour) and contains(end.subnet, neighbour))
        }
        remote = running.neighbour_option(neighbour, r"(?:interface .*)?remote-as (\S+)")
        if remote and remote[1] in ("internal", str(self._healthy.asn)):
            return [each for each in healthy if each.address in addresses]
        return (
            [each for each in healthy if each.address in addresses]
            or [each for each in healthy if remote and str(each.remote_as) == remote[1]]
            or [each for each in healthy if each.remote_as != self._healthy.asn]
        )

    def _filters_as(
        self, running: RunningConfig, filters: Filters, neighbour: str, model: Neighbour, policy: NeighbourRouteMap
    ) -> bool:
        """Return whether a neighbour has a filter that refuses, and tags, what a healthy neighbour's route map does."""
        route_map, prefix_list = (
            line[1] if (line := running.neighbour_option(neighbour, rf"{kind} (\S+) {policy.direction}")) else ""
            for kind in ("route-map", "prefix-list")
        )
        path = str(model.remote_as) if policy.direction == "in" else ""
        if not (route_map or prefix_list) or self.opens(filters, route_map, policy.route_map, prefix_list, path):
            return False
        tagging = RouteMap(self._healthy, policy.route_map).permitting_entry(_OUTSIDERS[0], None)
        if not (tagging and tagging.community):
            return True
        return bool(route_map) and all(  # The outbound filters rely on the tag.
            any(line.startswith("set community ") and tagging.community in line.split() for line in entry.clauses)
            for entry in filters.permitting(route_map, Advert(_OUTSIDERS[0], path=path))
        )

    def _refused_by(self, healthy_map: str, filters: Filters, path: str) -> Iterator[Advert]:
        """Yield routes that a healthy route map refuses: those that its deny entries name, and those from outside."""
        healthy = self._healthy
        denied = {each.prefix_list for each in healthy.all(MapEntry) if each.action == "deny"}
        named = [each.prefix for each in healthy.all(PrefixEntry) if each.name in denied]
        tried = {*_OUTSIDERS, *filters.telling_prefixes()}
        outside = [prefix for prefix in tried if not any(contains(block, prefix) for block in self._inside)]
        adverts = [Advert(prefix, path=path) for prefix in (*named, *outside)]
        adverts += [Advert(_OUTSIDERS[0], each.community, _OUTSIDE_AS) for each in healthy.all(CommunityList)]
        permitting_entry = RouteMap(healthy, healthy_map).permitting_entry
        return (each for each in adverts if not permitting_entry(each.prefix, each.community))

    def _foreign_lines(self, running: RunningConfig) -> Iterator[str]:
        """Yield the lines by which the router may announce what is not its own. An address counts, as it is spread."""
        for source, config in running.sources.items():
            for context, line in config.settings():
                named = _NAMES_A_PREFIX.fullmatch(line) if context else None
                if source == "ospfd" and line.startswith("network "):  # It only chooses interfaces.
                    continue
                if (context and _ANNOUNCES_OTHERS.fullmatch(line)) or (named and not self._is_own(named[1], named[2])):
                    yield line

    def _is_own(self, prefix: str, rest: str) -> bool:
        """Return whether a prefix, and any other in the rest of its line, is the router's to announce."""
        return all(
            each in self._announced or (_IPV4.fullmatch(each) and any(contains(own, each) for own in self._own))
            for each in (prefix, *re.findall(r"(?:peer|substitute) (\S+)", rest))
        )
