"""Faults in which an interface does not have the address that is assigned to it.

Each class is a kind of fault, and its `inject()` puts that fault on one node of a healthy network.
"""

from netarena_gym.envs.linux.sampling import DoesNotApplyError
from netarena_gym.envs.routing.faults.base import Fault
from netarena_gym.envs.routing.site import Site, Spot
from netarena_gym.netmodel.addresses import offset, shared_bits, size, span, subnet_of


def _gateway(site: Site) -> Spot:
    """Pick a router where the flow leaves for a subnet with hosts."""
    return site.router(lambda router: router.segment.switched)


def _move_to_a_spare_subnet(site: Site, spot: Spot) -> None:
    """Replace the address of the spot's interface with one in an unused subnet."""
    spare = site.pick(site.plan.cabling.spare_subnets[2:])
    address = offset(spare, span(spot.address.cidr)[0] % size(spare))
    spot.change(spot.address, cidr=f"{address}/{span(spare)[1]}")


def _set_mask(spot: Spot, length: int) -> None:
    """Give the address of the spot's interface another prefix length."""
    spot.change(spot.address, cidr=f"{spot.address.cidr.partition('/')[0]}/{length}")


class AddressMissing(Fault, name="address_missing"):
    """A router has no address in one of its subnets."""

    family = "address"

    def inject(self, site: Site) -> None:
        router = _gateway(site)
        router.remove(router.address)


class AddressWrongSubnet(Fault, name="address_wrong_subnet"):
    """A router's address belongs to another subnet."""

    family = "address"

    def inject(self, site: Site) -> None:
        _move_to_a_spare_subnet(site, _gateway(site))


class AddressWrongMask(Fault, name="address_wrong_mask"):
    """A router's mask leaves some of its hosts out."""

    family = "address"

    def inject(self, site: Site) -> None:
        router = _gateway(site)
        length = site.pick(range(shared_bits(router.address.cidr, router.packet.destination) + 1, 31))
        narrow = subnet_of(f"{router.segment.gateway.address}/{length}")
        if any(host.address == offset(narrow, size(narrow) - 1) for host in router.segment.hosts):
            raise DoesNotApplyError  # The router would take that host for the broadcast address.
        _set_mask(router, length)


class AddressDuplicate(Fault, name="address_duplicate"):
    """A router's interface has the address of another of its interfaces."""

    family = "address"

    def inject(self, site: Site) -> None:
        router = _gateway(site)
        other = site.pick(router.other_segments)
        router.change(router.address, cidr=other.cidr(other.port(router.node)))


class HostAddressMissing(Fault, name="host_address_missing"):
    """A host has no address, and so no default route."""

    family = "address"

    def inject(self, site: Site) -> None:
        host = site.host()
        host.remove(host.address)


class HostAddressWrongSubnet(Fault, name="host_address_wrong_subnet"):
    """A host's address belongs to another subnet."""

    family = "address"

    def inject(self, site: Site) -> None:
        _move_to_a_spare_subnet(site, site.host())


class HostAddressWrongMask(Fault, name="host_address_wrong_mask"):
    """A host's mask is so wide that it takes other subnets for its own."""

    family = "address"

    def inject(self, site: Site) -> None:
        host = site.host(lambda host: host.hop.route and host.route.via)
        reach = shared_bits(host.address.cidr, host.packet.destination)
        _set_mask(host, site.pick(length for length in (8, 16, 20, 22, 23) if length <= reach))


class HostAddressDuplicate(Fault, name="host_address_duplicate"):
    """A host has taken its neighbour's address."""

    family = "address"

    def inject(self, site: Site) -> None:
        host = site.host()
        lan = host.segment
        # A neighbour on a later port of the switch answers ARP first, so the outcome is not a race.
        neighbour = site.pick(lan.hosts[lan.hosts.index(lan.port(host.node)) + 1 :])
        host.change(host.address, cidr=lan.cidr(neighbour))
