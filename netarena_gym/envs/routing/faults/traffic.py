"""Faults in which a filter, a queue or a sysctl discards traffic.

Each class is a kind of fault, and its `inject()` puts that fault on one node of a healthy network.
"""

from typing import Any

from netarena_gym.envs.routing.faults.base import Fault
from netarena_gym.envs.routing.site import Site, Spot
from netarena_gym.netmodel.settings import Qdisc


def some_addresses(site: Site, spot: Spot) -> dict[str, Any]:
    """Pick the address fields of a firewall rule that matches the packet at this spot on the flow's path.

    They name anything from one host up to a pair of subnets.
    """
    return site.pick(
        [
            {"destination": spot.target_subnet},
            {"destination": f"{spot.packet.destination}/32"},
            {"source": spot.source_subnet, "destination": spot.target_subnet},
            {"source": f"{spot.packet.source}/32", "destination": spot.target_subnet},
        ]
    )


class TrafficDropped(Fault, name="traffic_dropped"):
    """A DROP rule on a router."""

    family = "traffic"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.add_firewall_rule(target="DROP", **some_addresses(site, router))


class TrafficRejected(Fault, name="traffic_rejected"):
    """A REJECT rule on a router."""

    family = "traffic"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.add_firewall_rule(target="REJECT", **some_addresses(site, router))


class IcmpDropped(Fault, name="icmp_dropped"):
    """A router drops ICMP, and passes all else."""

    family = "traffic"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.add_firewall_rule(protocol="icmp", target="DROP", **site.pick([{}, some_addresses(site, router)]))


class QdiscStarved(Fault, name="qdisc_starved"):
    """A queueing discipline has no room for a single packet."""

    family = "traffic"

    def inject(self, site: Site) -> None:
        router = site.router(lambda router: not router.settings(Qdisc, lambda qdisc: qdisc.dev == router.dev))
        bucket = Qdisc(dev=router.dev, bits_per_second=8000, burst=32, limit=32)
        router.add(site.pick([bucket, Qdisc(dev=router.dev, limit=0)]))


class HostInputDropped(Fault, name="host_input_dropped"):
    """A host's firewall refuses a subnet."""

    family = "traffic"

    def inject(self, site: Site) -> None:
        host = site.host(lambda host: host.chain == "INPUT")
        host.add_firewall_rule(source=host.source_subnet, target=site.pick(["DROP", "REJECT"]))


class HostOutputDropped(Fault, name="host_output_dropped"):
    """A host's firewall lets nothing out to a subnet."""

    family = "traffic"

    def inject(self, site: Site) -> None:
        host = site.host()
        host.add_firewall_rule(destination=host.target_subnet, target="DROP")


class EchoIgnored(Fault, name="echo_ignored"):
    """A host's kernel does not answer pings."""

    family = "traffic"

    def inject(self, site: Site) -> None:
        site.host(lambda host: host.node == site.flow.target).switch("icmp_echo_ignore_all", on=True)
