"""Faults of OSPF, which also runs inside autonomous systems."""

from netarena_gym.envs.dynamic_routing.designs.areas import JUMBO, draw_key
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


class OspfWrongArea(FrrFault, name="ospf_wrong_area"):
    """One end of a link is in another area."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        area = injector.choose(area for area in range(3) if area != injector.router.area_of(end.address))
        injector.put(AreaNetwork(prefix=end.subnet, area=area))


class OspfHelloTimer(FrrFault, name="ospf_hello_timer"):
    """The ends of a link send hellos at different intervals."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        injector.put(
            injector.choose(
                hello for s in (5, 15, 20) if (hello := Hello(dev=end.dev, seconds=s)) not in injector.router
            )
        )


class OspfMtu(FrrFault, name="ospf_mtu"):
    """The ends of a link have different MTUs, so their adjacency stays in ExStart."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        injector.put(
            injector.choose(
                mtu for s in (1400, 1492, JUMBO) if (mtu := Mtu(dev=end.dev, size=s)) not in injector.router
            )
        )


class OspfNetworkType(FrrFault, name="ospf_network_type"):
    """One end of a point-to-point link is set to broadcast: the adjacency is full, and carries no route."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        injector.drop(PointToPoint(dev=end.dev))
        injector.may_flap(end.router, end.peer)


class OspfAuthentication(FrrFault, name="ospf_authentication"):
    """The ends of a link have different keys."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link(lambda end: injector.routers[end.router].get(Key, end.dev))
        injector.put(Key(dev=end.dev, key=draw_key(injector.rng)))


class OspfPassiveInterface(FrrFault, name="ospf_passive_interface"):
    """An interface towards another router is passive."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        injector.put(Passive(dev=injector.ospf_link().dev))


class OspfDuplicateRouterId(FrrFault, name="ospf_duplicate_router_id"):
    """A router has its neighbour's ID."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link()
        injector.put(RouterId(address=injector.routers[end.peer].loopback))
        for link in (*injector.wiring.ends[end.router], *injector.wiring.ends[end.peer]):  # Either may take a new ID.
            if injector.routers[link.router].area_of(link.address) is not None:
                injector.may_flap(link.router, link.peer)


class OspfStubMismatch(FrrFault, name="ospf_stub_mismatch"):
    """A router disagrees with its neighbours on whether their area is a stub."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        end = injector.ospf_link(lambda end: injector.routers[end.router].area_of(end.address))
        stub = Stub(area=injector.router.area_of(end.address) or 0)
        if stub in injector.router:
            injector.drop(stub)
        else:
            injector.put(stub)


class OspfMissingNetwork(FrrFault, name="ospf_missing_network"):
    """No `network` statement covers a subnet, a link or a loopback."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        injector.drop(injector.statement(AreaNetwork))


class OspfMissingRedistribution(FrrFault, name="ospf_missing_redistribution"):
    """A router does not redistribute the subnets that lie outside OSPF."""

    family = "ospf"

    def inject(self, injector: Injector) -> None:
        injector.drop(injector.statement(Redistribute))
