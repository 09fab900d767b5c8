"""Faults of OSPF, which also runs inside autonomous systems.

Each class is a kind of fault, and its `inject()` puts that fault on one router of a healthy network.
"""

from netarena_gym.envs.dynamic_routing.designs.areas import JUMBO, sample_key
from netarena_gym.envs.dynamic_routing.faults.base import FrrFault
from netarena_gym.envs.dynamic_routing.injector import Injector
from netarena_gym.envs.dynamic_routing.statements import (
    AreaNetwork,
    Hello,
    Key,
    Passive,
    PointToPoint,
    Redistribute,
    RouterId,
    Stub,
)
from netarena_gym.netmodel.settings import Mtu


class _OspfFault(FrrFault):
    """The base of the kinds that need a network with OSPF."""

    family = "ospf"


class OspfWrongArea(_OspfFault, name="ospf_wrong_area"):
    """One end of a link is in another area."""

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        area = injector.choose(area for area in range(3) if area != injector.router.area_of(end.address))
        injector.put(AreaNetwork(prefix=end.subnet, area=area))


class OspfHelloTimer(_OspfFault, name="ospf_hello_timer"):
    """The ends of a link send hellos at different intervals."""

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        injector.put_one_of(Hello(dev=end.dev, seconds=seconds) for seconds in (5, 15, 20))


class OspfMtu(_OspfFault, name="ospf_mtu"):
    """The ends of a link have different MTUs, so their adjacency stays in ExStart."""

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        injector.put_one_of(Mtu(dev=end.dev, size=size) for size in (1400, 1492, JUMBO))


class OspfNetworkType(_OspfFault, name="ospf_network_type"):
    """One end of a point-to-point link is set to broadcast: the adjacency is full, and carries no route."""

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        injector.drop(PointToPoint(dev=end.dev))
        injector.may_flap(end.router, end.peer)


class OspfAuthentication(_OspfFault, name="ospf_authentication"):
    """The ends of a link have different keys."""

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link(lambda end: injector.routers[end.router].get(Key, end.dev))
        injector.put(Key(dev=end.dev, key=sample_key(injector.rng)))


class OspfPassiveInterface(_OspfFault, name="ospf_passive_interface"):
    """An interface towards another router is passive."""

    def inject(self, injector: Injector) -> None:
        injector.put(Passive(dev=injector.ospf_link().dev))


class OspfDuplicateRouterId(_OspfFault, name="ospf_duplicate_router_id"):
    """A router has its neighbour's ID."""

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        injector.put(RouterId(address=injector.routers[end.peer].loopback))
        for link in (*injector.wiring.ends[end.router], *injector.wiring.ends[end.peer]):  # Either may take a new ID.
            if injector.routers[link.router].area_of(link.address) is not None:
                injector.may_flap(link.router, link.peer)


class OspfStubMismatch(_OspfFault, name="ospf_stub_mismatch"):
    """A router disagrees with its neighbours on whether their area is a stub."""

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link(lambda end: injector.routers[end.router].area_of(end.address))
        stub = Stub(area=injector.router.area_of(end.address) or 0)
        if stub in injector.router:
            injector.drop(stub)
        else:
            injector.put(stub)


class OspfMissingNetwork(_OspfFault, name="ospf_missing_network"):
    """No `network` statement covers a subnet, a link or a loopback."""

    def inject(self, injector: Injector) -> None:
        injector.drop(injector.statement(AreaNetwork))


class OspfMissingRedistribution(_OspfFault, name="ospf_missing_redistribution"):
    """A router does not redistribute the subnets that lie outside OSPF."""

    def inject(self, injector: Injector) -> None:
        injector.drop(injector.statement(Redistribute))
