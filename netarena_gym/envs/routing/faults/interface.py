"""Faults in which an interface is down, or has too small an MTU.

Each class is a kind of fault, and its `inject()` puts that fault on one node of a healthy network.
"""

from netarena_gym.envs.routing.faults.base import Fault
from netarena_gym.envs.routing.site import Site
from netarena_gym.netmodel.settings import LinkDown, Mtu

_SMALL_MTUS = (576, 1000, 1200, 1280, 1400)


class InterfaceDown(Fault, name="interface_down"):
    """A router's interface to a subnet is down."""

    family = "interface"

    def inject(self, site: Site) -> None:
        router = site.router(lambda router: router.segment.switched)
        router.add(LinkDown(dev=router.dev))


class UplinkDown(Fault, name="uplink_down"):
    """An interface between routers is down, and has taken its routes with it."""

    family = "interface"

    def inject(self, site: Site) -> None:
        router = site.router(lambda router: not router.segment.switched)
        router.add(LinkDown(dev=router.dev))


class HostInterfaceDown(Fault, name="host_interface_down"):
    """A host's interface is down, and has taken the default route with it."""

    family = "interface"

    def inject(self, site: Site) -> None:
        host = site.host()
        host.add(LinkDown(dev=host.dev))


class MtuTooSmall(Fault, name="mtu_too_small"):
    """A router's interface passes small packets only."""

    family = "interface"

    def inject(self, site: Site) -> None:
        router = site.router(lambda router: not router.settings(Mtu))
        router.add(Mtu(dev=router.dev, size=site.pick(_SMALL_MTUS)))


class HostMtuTooSmall(Fault, name="host_mtu_too_small"):
    """A host's interface passes small packets only."""

    family = "interface"

    def inject(self, site: Site) -> None:
        host = site.host()
        host.add(Mtu(dev=host.dev, size=site.pick(_SMALL_MTUS)))
