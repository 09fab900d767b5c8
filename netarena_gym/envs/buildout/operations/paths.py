"""Requests that move traffic to another path.

The steps change routers from the destination outwards, and point each only at a neighbour that already avoids the link.
So no packet ever loops.
"""

from collections import defaultdict
from collections.abc import Iterator

from netarena_gym.envs.buildout.operations.base import Phase, RequestKind
from netarena_gym.envs.buildout.planner import Planner
from netarena_gym.envs.buildout.task import Detour
from netarena_gym.envs.linux.sampling import DoesNotApplyError
from netarena_gym.netmodel.settings import MAIN_TABLE, PolicyRule, Route
from netarena_gym.netmodel.topology import Port, Segment

_NO_SOURCE = "0.0.0.0"
_MAX_SUBNETS = 5
_FIRST_FREE_TABLE, _AHEAD_OF_OTHER_RULES = 200, 50


class _PathRequest(RequestKind):
    """The base of the kinds that take traffic off a link."""

    family, phase = "path", Phase.REROUTE
    reads_on_routers = ("ip route", "ip rule")


class DrainLink(_PathRequest, name="drain_link"):
    """Move all traffic off a link between routers, before maintenance, without a loop or a loss on the way."""

    def generate(self) -> None:
        """Pick a link in use, and plan to replace each route that leads over it with one that avoids it."""
        planner = self.planner
        _, link, _ = planner.pick(_links_in_use(planner))
        for lan in planner.plan.cabling.lans:
            ways = _next_hops_to(planner, lan, avoiding=link)
            for router, way in ways.items():
                if _crosses(planner, router, _NO_SOURCE, lan, link):
                    self._repoint(router, lan, MAIN_TABLE, way)
            for router, way in ways.items():
                for rule in planner.settings(router, PolicyRule, lambda rule: rule.action == "lookup"):
                    if _crosses(planner, router, rule.source, lan, link):
                        self._repoint(router, lan, rule.table, way)
        _offer_services(planner, planner.rng.sample(planner.unguarded, min(len(planner.unguarded), _MAX_SUBNETS)))
        self.request(f"Move all traffic off {_link_text(link)}, which is due for maintenance.", link, drained=link.name)

    def _repoint(self, router: str, lan: Segment, table: int, way: tuple[Port, Port]) -> None:
        """Plan a router's route to `lan` in one table, over the link whose near and far ports are `way`."""
        old = self.planner.settings(router, Route, lambda route: (route.prefix, route.table) == (lan.subnet, table))
        metric = old[0].metric if old else 0
        new = Route(prefix=lan.subnet, via=way[1].address, dev=way[0].dev, table=table, metric=metric)
        self.planner.change(router, add=new, remove=old[0] if old else None)


class SteerTraffic(_PathRequest, name="steer_traffic"):
    """Take one subnet's traffic to another off a link, while a third's traffic to it stays there."""

    def generate(self) -> None:
        """Pick two subnets that reach a third over one link, and plan policy routes that take one of them off it."""
        planner = self.planner
        target, link, users = planner.pick(use for use in _links_in_use(planner) if len(use[2]) > 1)
        source, staying = planner.rng.sample(users, 2)
        ways = _next_hops_to(planner, target, avoiding=link)
        path = [source.gateway.node]
        while path[-1] != target.gateway.node:
            path.append(ways[path[-1]][1].node)
        table = _FIRST_FREE_TABLE + sum(bool(request.detour) for request in planner.requests)
        rule = PolicyRule(priority=_AHEAD_OF_OTHER_RULES, source=source.subnet, destination=target.subnet, table=table)
        for router in reversed(path[:-1]):
            if _crosses(planner, router, source.subnet, target, link):
                ours, theirs = ways[router]
                planner.change(router, add=Route(prefix=target.subnet, via=theirs.address, dev=ours.dev, table=table))
                planner.change(router, add=rule)
        _offer_services(planner, [target])
        planner.ask(planner.intent([source, staying], target.name))
        text = (
            f"Take the calls and pings from {source.name} to {target.name} off {_link_text(link)}. Those from "
            f"{staying.name} to {target.name} must keep crossing it. Replies may take any path."
        )
        detour = Detour(link=link.name, source=source.name, target=target.name, staying=staying.name)
        self.request(text, source, target, staying, link, detour=detour)


def _links_in_use(planner: Planner) -> Iterator[tuple[Segment, Segment, list[Segment]]]:
    """Yield a target subnet, a link, and the subnets whose pings to the target cross that link in one direction."""
    if planner.plan.cabling.shape not in ("ring", "leaf-spine"):
        raise DoesNotApplyError
    for target in planner.rng.sample(planner.lans, min(len(planner.lans), _MAX_SUBNETS)):
        users: defaultdict[str, list[Segment]] = defaultdict(list)
        for lan in planner.lans:
            if lan is not target and (journey := planner.journey(lan, planner.hosts(target)[0])).answered:
                for hop in journey.out[2:-1]:
                    users[hop.incoming or ""].append(lan)
        yield from ((target, planner.network.segment_at[dev], lans) for dev, lans in users.items())


def _offer_services(planner: Planner, lans: list[Segment]) -> None:
    """Start a TCP and a UDP service in each subnet, so that moving only pings does not meet the request."""
    for protocol in ("tcp", "udp"):
        service = planner.new_service(protocol)
        for lan in lans:
            planner.offer(lan, planner.pick(planner.hosts(lan)), service)


def _link_text(link: Segment) -> str:
    """Return a link as a request names it, such as `link4 (r0--r3)`."""
    return f"{link.name} ({'--'.join(port.node for port in link.ports)})"


def _next_hops_to(planner: Planner, lan: Segment, avoiding: Segment) -> dict[str, tuple[Port, Port]]:
    """Return each router's next hop on a shortest path to `lan` that avoids a link, the nearest router first.

    A hop is the router's own port and its neighbour's. Links that earlier requests drain are avoided too.
    """
    closed = {avoiding.name, *(request.drained for request in planner.requests)}
    links = [each.ports for each in planner.plan.cabling.segments if not each.switched and each.name not in closed]
    reached, ways = [lan.gateway.node], {}
    for router in reached:
        for ours, theirs in (*links, *(ports[::-1] for ports in links)):
            if theirs.node == router and ours.node not in reached:
                reached.append(ours.node)
                ways[ours.node] = ours, theirs
    if len(reached) < len(planner.plan.cabling.routers):
        raise DoesNotApplyError
    return ways


def _crosses(planner: Planner, router: str, source: str, lan: Segment, link: Segment) -> bool:
    """Return whether a packet from `source` to `lan` that is at this router will go over the link."""
    for _ in planner.plan.cabling.routers:
        route = planner.network.node(router).route(source, lan.gateway.address, None)
        if route is None or route.dev is None or route.via is None:
            return False
        segment = planner.network.segment_at[route.dev]
        if segment.name == link.name:
            return True
        router = next(port.node for port in segment.ports if port.node != router)
    raise DoesNotApplyError  # A loop.
