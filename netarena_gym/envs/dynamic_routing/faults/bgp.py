"""Faults of BGP's sessions and policies."""

from netarena_gym.envs.dynamic_routing.designs.fabric import FILTER_NAMES, FILTER_SEQUENCE, draw_asns
from netarena_gym.envs.dynamic_routing.designs.systems import ALL_ROUTES, CUSTOMER_ROUTES
from netarena_gym.envs.dynamic_routing.faults.base import Fault
from netarena_gym.envs.dynamic_routing.injector import Site
from netarena_gym.envs.dynamic_routing.statements import (
    Announcement,
    Client,
    MapEntry,
    MaximumPrefix,
    Neighbour,
    NextHopSelf,
    OfNeighbour,
    Policy,
    PrefixEntry,
    Shutdown,
)
from netarena_gym.netmodel.addresses import offset, size, subnet_of


class BgpWrongRemoteAs(Fault):
    """A router expects another system at the far end of a link."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        end = site.ebgp_link()
        known = {router.asn for router in site.routers.values()}
        numbers = sorted({*known, *draw_asns(site.rng, 2)} - {site.router.asn, site.routers[end.peer].asn})
        site.put(Neighbour(address=end.peer_address, remote_as=site.choose(numbers)))


class BgpWrongNeighbour(Fault):
    """A neighbour is configured under an address that nobody has."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        end = site.ebgp_link()
        addresses = (offset(end.subnet, place) for place in range(1, size(end.subnet) - 1))
        wrong = site.choose(address for address in addresses if address not in site.wiring.owners)
        for item in site.router:
            if isinstance(item, OfNeighbour) and item.address == end.peer_address:
                site.drop(item)
                site.put(item.model_copy(update={"address": wrong}))


class BgpNeighbourShutdown(Fault):
    """A session is shut down."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        address = site.statement(Neighbour).address
        site.put(Shutdown(address=address))
        site.compare_with(site.owner(address))


class BgpMissingNetwork(Fault):
    """A router does not announce one of its subnets."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        site.drop(site.statement(Announcement))


class BgpMissingPolicy(Fault):
    """An eBGP session has no route map in one direction, so no route passes that way."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        policy = site.statement(Policy)
        site.drop(policy)
        site.compare_with(site.owner(policy.address))


class BgpPrefixListLength(Fault):
    """A prefix list has the right block and the wrong lengths."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        entry = site.statement(PrefixEntry, lambda entry: entry.le)
        site.put(entry.model_copy(update=site.choose([{"le": 0}, {"le": 22}, {"le": 23}, {"ge": 25, "le": 28}])))
        site.compare_with(site.choose(site.wiring.ends[site.name]).peer)


class BgpRouteMapDeny(Fault):
    """A route map denies routes that must pass."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        entry = site.statement(MapEntry, lambda entry: entry.action == "permit")
        has_a_filter = any(other.name in FILTER_NAMES for other in site.router.all(PrefixEntry))
        if has_a_filter or site.rng.random() < 0.4:
            site.put(entry.model_copy(update={"action": "deny"}))
            return
        name, lan = site.choose(FILTER_NAMES), site.choose(site.wiring.lans.values())
        site.put(PrefixEntry(name=name, sequence=10, prefix=lan.subnet))
        site.put(MapEntry(name=entry.name, sequence=FILTER_SEQUENCE, action="deny", prefix_list=name))


class BgpMissingNextHopSelf(Fault):
    """A border router passes routes inwards with a next hop that only it can reach."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        statement = site.statement(NextHopSelf)
        site.drop(statement)
        site.compare_with(site.owner(statement.address))


class BgpMissingReflectorClient(Fault):
    """A route reflector has two neighbours that are not its clients, and so never hear each other's routes."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        client = site.statement(Client)
        site.drop(client)
        for neighbour in site.router.all(Neighbour):  # Either may be made a client.
            is_plain = neighbour.remote_as == site.router.asn and not site.router.get(Client, neighbour.address)
            if is_plain or neighbour.address == client.address:
                site.may_flap(site.name, site.owner(neighbour.address))


class BgpMaximumPrefix(Fault):
    """A neighbour sends more prefixes than it may, so its session is held down."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        end = site.ebgp_link(lambda end: not site.routers[end.router].get(MaximumPrefix, end.peer_address))
        site.put(MaximumPrefix(address=end.peer_address, limit=site.choose([1, 1, 2, 3])))
        site.may_flap(end.router, end.peer)  # The usual repair ends with `clear`, when the session may be back already.


class BgpRouteLeak(Fault):
    """A system gives a peer or a provider the routes that are only for its customers."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        policy = site.statement(Policy, lambda policy: policy.route_map == CUSTOMER_ROUTES)
        site.put(policy.model_copy(update={"route_map": ALL_ROUTES}))


class BgpHijack(Fault):
    """A router announces a part of a subnet of another system, and draws its traffic."""

    family = "bgp"

    def inject(self, site: Site) -> None:
        site.any_router()
        ours = site.router.asn
        lan = site.choose(lan for lan in site.wiring.lans.values() if site.routers[lan.gateway.node].asn != ours)
        site.put(Announcement(prefix=subnet_of(f"{site.choose(lan.hosts).address}/{site.choose([25, 26])}")))
