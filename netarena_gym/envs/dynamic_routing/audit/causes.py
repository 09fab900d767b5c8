"""Whether a fault is still in the routers' running configurations.

A fault is judged by the statements that it added and removed, and not by its kind, so a new kind needs nothing here.
"""

import re
from collections.abc import Callable, Mapping, Sequence

from netarena_gym.envs.dynamic_routing.audit.controls import RouterControls
from netarena_gym.envs.dynamic_routing.audit.filters import Advert, Filters, ListEntry
from netarena_gym.envs.dynamic_routing.audit.running import IPV4, OSPF, RunningConfig
from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.simulator.policy import RouteMap
from netarena_gym.envs.dynamic_routing.statements import (
    Announcement,
    AreaNetwork,
    Hello,
    Item,
    Key,
    MapEntry,
    MaximumPrefix,
    Neighbour,
    NeighbourRouteMap,
    OfNeighbour,
    PointToPoint,
    PrefixEntry,
    RouterId,
    Stub,
    slot,
)
from netarena_gym.envs.dynamic_routing.task import FrrEdit
from netarena_gym.envs.dynamic_routing.wiring import End, Wiring
from netarena_gym.netmodel.settings import Mtu

_USUAL_HELLO_SECONDS = 10


class Cause:
    """The test of whether one fault is still in the routers' running configurations.

    Args:
        fault: The fault.
        others: The task's other faults, which may be in the same list or on the same link.
        healthy: The healthy configuration of its router.
        controls: The controls of its router.
        wiring: The network's cabling.
        has_no_symptom: Tells whether the checks that this fault breaks have come to hold.
    """

    def __init__(
        self,
        fault: FrrEdit,
        others: Sequence[FrrEdit],
        healthy: RouterConfig,
        controls: RouterControls,
        wiring: Wiring,
        has_no_symptom: Callable[[], bool],
    ) -> None:
        self.fault, self._healthy, self._controls, self._wiring = fault, healthy, controls, wiring
        self._others, self._has_no_symptom = others, has_no_symptom
        self.neighbours = {item.address for item in (*fault.added, *fault.removed) if isinstance(item, OfNeighbour)}
        """The BGP neighbours that the fault is about."""

    def remains(self, routers: Mapping[str, RunningConfig]) -> bool:
        """Return whether any part of the fault is still in place."""
        running, replaced = routers[self.fault.node], set(map(slot, self.fault.added))
        for item in (*self.fault.added, *self.fault.removed):
            is_wrong = item in self.fault.added
            if (mismatch := self._is_mismatched(item, routers)) is not None:
                remains = mismatch or (is_wrong and self._is_overridden(item, running))
            elif is_wrong:
                remains = self._is_in_force(item, running)
            elif slot(item) in replaced and not isinstance(item, OfNeighbour):
                remains = False
            else:
                remains = self._is_lacking(item, running)
            if remains:
                return True
        return False

    def _link(self, item: Item) -> End | None:
        """Return the link to another router that an item is about, if there is one."""
        subject = item.prefix if isinstance(item, AreaNetwork) else getattr(item, "dev", None)
        return next((end for end in self._wiring.ends[self.fault.node] if subject in (end.dev, end.subnet)), None)

    def _is_mismatched(self, item: Item, routers: Mapping[str, RunningConfig]) -> bool | None:
        """Return whether routers disagree on an item, or None if it is not one that they must agree on."""
        running = routers[self.fault.node]
        if isinstance(item, RouterId):
            others = (other for name, other in routers.items() if name != self.fault.node)
            return bool(own := _router_id(running)) and own in map(_router_id, others)
        if isinstance(item, Stub):
            ends = [
                end for end in self._wiring.ends[self.fault.node] if self._healthy.area_of(end.address) == item.area
            ]
            return any(_area_type(running, item.area) != _area_type(routers[end.peer], item.area) for end in ends)
        if not (isinstance(item, AreaNetwork | Hello | Key | Mtu | PointToPoint) and (end := self._link(item))):
            return None
        near, far = (running, end.dev, end.address), (routers[end.peer], end.peer_dev, end.peer_address)
        if isinstance(item, Key):  # A second key that they share leaves the first one wrong.
            ours, theirs = _keys(running, end.dev), _keys(routers[end.peer], end.peer_dev)
            return {ours[number] == theirs[number] for number in ours.keys() & theirs.keys()} != {True}
        here, there = _value(item, *near), _value(item, *far)
        if isinstance(item, AreaNetwork) and here == self._healthy.area_of(end.address):
            return there not in (here, *self._faulty_areas(end))  # The far end's own fault is counted there.
        return here is None or here != there

    def _faulty_areas(self, end: End) -> list[int | None]:
        """Return the area, or None for no area, in which each other fault has put the far end of a link."""
        return [
            next((item.area for item in other.added if isinstance(item, AreaNetwork)), None)
            for other in self._others
            if other.node == end.peer
            and any(isinstance(item, AreaNetwork) and item.prefix == end.subnet for item in other.removed)
        ]

    def _is_overridden(self, item: Item, running: RunningConfig) -> bool:
        """Return whether a wrong area or timer is still configured, behind a more specific statement."""
        if not (isinstance(item, AreaNetwork | Hello) and (end := self._link(item)) and _has(running, item)):
            return False
        return _value(item, running, end.dev, end.address) != (item.seconds if isinstance(item, Hello) else item.area)

    def _is_in_force(self, item: Item, running: RunningConfig) -> bool:
        """Return whether a statement that the fault added is neither deleted, nor replaced, nor narrowed."""
        filters = Filters(running.bgpd if self._healthy.asn else running.ospfd)
        if isinstance(item, MapEntry) and item.action == "deny":
            return self._denies_a_subnet(item.name, filters) or self._has_a_faulty_list(item, running)
        if isinstance(item, PrefixEntry):
            users = [each for each in self.fault.added if isinstance(each, MapEntry) and each.prefix_list == item.name]
            is_used = any(  # A list that came with a deny entry does no harm without it.
                not entry.permits and f"match ip address prefix-list {item.name}" in entry.clauses
                for user in users
                for entry in filters.route_maps.get(user.name, ())
            )
            is_there = ListEntry.of(True, item.prefix, item.ge, item.le) in filters.prefix_lists.get(item.name, ())
            return is_there and (is_used or not users)
        if isinstance(item, NeighbourRouteMap) and (right := self._healthy.get(type(item), *slot(item)[1:])):
            return _has(running, item) and self._controls.opens(filters, item.route_map, right.route_map)
        if isinstance(item, Neighbour) and not self._healthy.get(Neighbour, item.address):
            return item.address in running.neighbours()
        if isinstance(item, Announcement):  # Also with a route map that holds it back.
            return bool(running.bgpd.find(IPV4, rf"network {re.escape(item.prefix)}(?: .*)?"))
        return _has(running, item)

    def _has_a_faulty_list(self, entry: MapEntry, running: RunningConfig) -> bool:
        """Return whether an entry is still there, and so is another fault that keeps its prefix list from matching."""
        added = (item for other in self._others if other.node == self.fault.node for item in other.added)
        in_its_list = (item for item in added if isinstance(item, PrefixEntry) and item.name == entry.prefix_list)
        return _has(running, entry) and any(_has(running, item) for item in in_its_list)

    def _denies_a_subnet(self, route_map: str, filters: Filters) -> bool:
        """Return whether any entry of a route map, reached or not, denies a subnet that the healthy map permits."""
        subnets = [lan.subnet for lan in self._wiring.lans.values()]
        wanted = [subnet for subnet in subnets if RouteMap(self._healthy, route_map).permitting_entry(subnet, None)]
        denying = [entry for entry in filters.route_maps.get(route_map, ()) if not entry.permits]
        last = filters.route_maps.get(route_map, [])[-1:]
        for entry in denying:
            # A last entry that denies all is a common way to spell out the default, unless it is the fault's own.
            is_faulty = any(slot(item) == (MapEntry, route_map, entry.sequence) for item in self.fault.added)
            is_default = [entry] == last and not entry.clauses and not is_faulty
            if not is_default and any(filters.matches(entry, Advert(subnet)) for subnet in wanted):
                return True
        return False

    def _is_lacking(self, item: Item, running: RunningConfig) -> bool:
        """Return whether a statement that the fault removed is still absent, with nothing that does its work."""
        if _has(running, item):
            return False
        if isinstance(item, NeighbourRouteMap | MaximumPrefix) and item.address in running.neighbours():
            return False  # `RouterControls` judges what stands in its place.
        return not self._has_no_symptom()


def _has(running: RunningConfig, item: Item) -> bool:
    """Return whether a router is configured with an item, as the task writes it."""
    if isinstance(item, Mtu):
        return running.mtu(item.dev) == item.size
    if isinstance(item, OfNeighbour):
        return bool(running.neighbour_option(item.address, re.escape(item.lines()[0].split(maxsplit=2)[2])))
    config = running.sources.get(item.daemons[-1]) or running.ospfd
    if isinstance(item, MapEntry):
        lines = config.contexts.get((f"route-map {item.name} {item.sequence}",), [])
        return {item.action, *item.lines()[1:]} <= set(lines)
    modes = tuple(mode.format_map({**vars(item), "asn": ""}).strip() for mode in item.modes)
    return item.lines()[0] in config.contexts.get(modes, ())


def _value(item: Item, running: RunningConfig, dev: str, address: str) -> object:
    """Return what is in effect on one end of a link for the setting that an item is about."""
    if isinstance(item, Mtu):
        return running.mtu(dev)
    if isinstance(item, AreaNetwork):
        return running.area(dev, address)
    if isinstance(item, Hello):
        line = running.ospf_option(dev, address, r"ip ospf hello-interval (\d+)")
        return int(line[1]) if line else _USUAL_HELLO_SECONDS
    line = running.ospf_option(dev, address, r"ip ospf network (\S+).*")
    return line[1] if line else "broadcast"


def _keys(running: RunningConfig, dev: str) -> dict[str, str]:
    """Return an interface's OSPF MD5 keys, by their numbers."""
    lines = running.ospfd.find((f"interface {dev}",), r"ip ospf message-digest-key (\d+) md5 (\S+).*")
    return {line[1]: line[2] for line in reversed(lines)}


def _router_id(running: RunningConfig) -> str:
    """Return a router's configured OSPF router ID, or "" if it has none."""
    return next((line[1] for line in running.ospfd.find(OSPF, r"ospf router-id (\S+)")), "")


def _area_type(running: RunningConfig, area: int) -> set[str]:
    """Return which of `stub` and `nssa` a router has configured for an area."""
    return {option.split()[0] for option in running.area_options(area)} & {"stub", "nssa"}
