"""Faults that break a path in ways that a glance at `ip route` does not explain.

Each class is a kind of fault, and its `inject()` puts that fault on one node of a healthy network.
"""

from netarena_gym.envs.linux.decoys import POLICY_TABLES
from netarena_gym.envs.routing.faults.base import Fault
from netarena_gym.envs.routing.site import Site, Spot
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.settings import MAIN_TABLE, Route, StaticArp


class DefaultRouteLost(Fault, name="default_route_lost"):
    """A link bounced, and the default route did not come back."""

    family = "path"

    def inject(self, site: Site) -> None:
        spot = site.pick(spot for spot in site.spots if spot.hop.route and spot.route.prefix == ANYWHERE)
        spot.remove(spot.route)


class ReturnRouteMissing(Fault, name="return_route_missing"):
    """Requests arrive, and a router has no route for the replies."""

    family = "path"

    def inject(self, site: Site) -> None:
        router = site.router(
            lambda router: (
                router.packet.is_reply
                and router.route.via
                and router.route.prefix != ANYWHERE
                and router.route.table == MAIN_TABLE
            )
        )
        router.remove(router.route)


class RpFilterAsymmetric(Fault, name="rp_filter_asymmetric"):
    """Strict reverse-path filtering is on where traffic returns by another way."""

    family = "path"

    def inject(self, site: Site) -> None:
        def is_asymmetric(router: Spot) -> bool:
            """Return whether a router's way back to the source is not the interface that the packet came by."""
            back = site.healthy.node(router.node).route(router.packet.destination, router.packet.source, router.dev)
            return back is not None and back.dev != router.incoming

        router = site.router(is_asymmetric)
        router.switch(f"conf.{site.pick(['all', router.incoming])}.rp_filter", on=True)


class PolicyTableShadow(Fault, name="policy_table_shadow"):
    """The main table is right, and a policy table that is asked first is wrong."""

    family = "path"

    def inject(self, site: Site) -> None:
        router = site.router()
        table = site.pick(sorted(set(POLICY_TABLES) - {route.table for route in router.settings(Route)}))
        router.add_policy_rule(source=site.pick([router.source_subnet, ANYWHERE]), table=table)
        router.add(Route(prefix=router.target_subnet, via=router.unused_address(), dev=router.dev, table=table))


class StaleArp(Fault, name="stale_arp"):
    """A static ARP entry still has the MAC address of a card that was replaced."""

    family = "path"

    def inject(self, site: Site) -> None:
        spot = site.pick([site.router, site.host])(lambda spot: spot.hop.route and not spot.settings(StaticArp))
        neighbour = spot.route.via or spot.packet.destination
        spot.add(StaticArp(dev=spot.dev, address=neighbour, mac=f"02:{site.rng.randbytes(5).hex(':')}"))
