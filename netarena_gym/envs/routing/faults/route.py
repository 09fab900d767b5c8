"""Faults in which a route leads the wrong way.

Each class is a kind of fault, and its `inject()` puts that fault on one node of a healthy network.
"""

from netarena_gym.envs.routing.faults.base import Fault
from netarena_gym.envs.routing.site import Site
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.settings import Route


class RouteWrongInterface(Fault, name="route_wrong_interface"):
    """A subnet is routed out of an interface that it is not on."""

    family = "route"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.reroute(dev=site.pick(router.other_segments).port(router.node).dev)


class RouteWrongGateway(Fault, name="route_wrong_gateway"):
    """A route's gateway is an address that nobody has."""

    family = "route"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.reroute(via=router.unused_address(), dev=router.dev)


class RouteBetterMetric(Fault, name="route_better_metric"):
    """The right route is there, and a wrong one with a better metric beats it."""

    family = "route"

    def inject(self, site: Site) -> None:
        router = site.router(lambda router: router.route.metric and router.route.prefix != ANYWHERE)
        way = site.pick(router.other_segments)
        peer = site.pick(port for port in way.ports if port.node != router.node)
        metric = site.pick(range(1, router.route.metric))
        router.add(Route(prefix=router.route.prefix, via=peer.address, dev=way.port(router.node).dev, metric=metric))


class RouteLoop(Fault, name="route_loop"):
    """A router sends packets back to the router that they came from."""

    family = "route"

    def inject(self, site: Site) -> None:
        router = site.router(lambda router: not site.healthy.segment_at[router.incoming].switched)
        (previous,) = (port for port in site.healthy.segment_at[router.incoming].ports if port.node != router.node)
        router.reroute(via=previous.address, dev=router.incoming)


class RouteBlackhole(Fault, name="route_blackhole"):
    """A subnet in use is routed to nowhere."""

    family = "route"

    def inject(self, site: Site) -> None:
        site.router().reroute(kind=site.pick(["blackhole", "blackhole", "unreachable", "prohibit"]))


class HostWrongGateway(Fault, name="host_wrong_gateway"):
    """A host's default route points at something that is not its router."""

    family = "route"

    def inject(self, site: Site) -> None:
        host = site.host(lambda host: host.hop.route and host.route.via)
        neighbours = [port.address for port in host.segment.hosts if port.node != host.node]
        host.change(host.route, via=site.pick([host.unused_address(), *neighbours[:1]]))
