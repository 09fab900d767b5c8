"""Faults of BGP's sessions and policies."""

from netarena_gym.envs.dynamic_routing.designs.fabric import FILTER_NAMES, FILTER_SEQUENCE, draw_asns
from netarena_gym.envs.dynamic_routing.designs.systems import ALL_ROUTES, CUSTOMER_ROUTES
from netarena_gym.envs.dynamic_routing.faults.base import FrrFault
from netarena_gym.envs.dynamic_routing.injector import Injector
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


class BgpWrongRemoteAs(FrrFault, name="bgp_wrong_remote_as"):
    """A router expects another system at the far end of a link."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        end = injector.ebgp_link()
        known = {router.asn for router in injector.routers.values()}
        numbers = sorted({*known, *draw_asns(injector.rng, 2)} - {injector.router.asn, injector.routers[end.peer].asn})
        injector.put(Neighbour(address=end.peer_address, remote_as=injector.choose(numbers)))


class BgpWrongNeighbour(FrrFault, name="bgp_wrong_neighbour"):
    """A neighbour is configured under an address that nobody has."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        end = injector.ebgp_link()
        addresses = (offset(end.subnet, place) for place in range(1, size(end.subnet) - 1))
        wrong = injector.choose(address for address in addresses if address not in injector.wiring.owners)
        for item in injector.router:
            if isinstance(item, OfNeighbour) and item.address == end.peer_address:
                injector.drop(item)
                injector.put(item.model_copy(update={"address": wrong}))


class BgpNeighbourShutdown(FrrFault, name="bgp_neighbour_shutdown"):
    """A session is shut down."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        address = injector.statement(Neighbour).address
        injector.put(Shutdown(address=address))
        injector.compare_with(injector.owner(address))


class BgpMissingNetwork(FrrFault, name="bgp_missing_network"):
    """A router does not announce one of its subnets."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        injector.drop(injector.statement(Announcement))


class BgpMissingPolicy(FrrFault, name="bgp_missing_policy"):
    """An eBGP session has no route map in one direction, so no route passes that way."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        policy = injector.statement(Policy)
        injector.drop(policy)
        injector.compare_with(injector.owner(policy.address))


class BgpPrefixListLength(FrrFault, name="bgp_prefix_list_length"):
    """A prefix list has the right block and the wrong lengths."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        entry = injector.statement(PrefixEntry, lambda entry: entry.le)
        injector.put(
            entry.model_copy(update=injector.choose([{"le": 0}, {"le": 22}, {"le": 23}, {"ge": 25, "le": 28}]))
        )
        injector.compare_with(injector.choose(injector.wiring.ends[injector.name]).peer)


class BgpRouteMapDeny(FrrFault, name="bgp_route_map_deny"):
    """A route map denies routes that must pass."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        entry = injector.statement(MapEntry, lambda entry: entry.action == "permit")
        has_a_filter = any(other.name in FILTER_NAMES for other in injector.router.all(PrefixEntry))
        if has_a_filter or injector.rng.random() < 0.4:
            injector.put(entry.model_copy(update={"action": "deny"}))
            return
        name, lan = injector.choose(FILTER_NAMES), injector.choose(injector.wiring.lans.values())
        injector.put(PrefixEntry(name=name, sequence=10, prefix=lan.subnet))
        injector.put(MapEntry(name=entry.name, sequence=FILTER_SEQUENCE, action="deny", prefix_list=name))


class BgpMissingNextHopSelf(FrrFault, name="bgp_missing_next_hop_self"):
    """A border router passes routes inwards with a next hop that only it can reach."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        statement = injector.statement(NextHopSelf)
        injector.drop(statement)
        injector.compare_with(injector.owner(statement.address))


class BgpMissingReflectorClient(FrrFault, name="bgp_missing_reflector_client"):
    """A route reflector has two neighbours that are not its clients, and so never hear each other's routes."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        client = injector.statement(Client)
        injector.drop(client)
        for neighbour in injector.router.all(Neighbour):  # Either may be made a client.
            is_plain = neighbour.remote_as == injector.router.asn and not injector.router.get(Client, neighbour.address)
            if is_plain or neighbour.address == client.address:
                injector.may_flap(injector.name, injector.owner(neighbour.address))


class BgpMaximumPrefix(FrrFault, name="bgp_maximum_prefix"):
    """A neighbour sends more prefixes than it may, so its session is held down."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        end = injector.ebgp_link(lambda end: not injector.routers[end.router].get(MaximumPrefix, end.peer_address))
        injector.put(MaximumPrefix(address=end.peer_address, limit=injector.choose([1, 1, 2, 3])))
        injector.may_flap(
            end.router, end.peer
        )  # The usual repair ends with `clear`, when the session may be back already.


class BgpRouteLeak(FrrFault, name="bgp_route_leak"):
    """A system gives a peer or a provider the routes that are only for its customers."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        policy = injector.statement(Policy, lambda policy: policy.route_map == CUSTOMER_ROUTES)
        injector.put(policy.model_copy(update={"route_map": ALL_ROUTES}))


class BgpHijack(FrrFault, name="bgp_hijack"):
    """A router announces a part of a subnet of another system, and draws its traffic."""

    family = "bgp"

    def inject(self, injector: Injector) -> None:
        injector.any_router()
        ours = injector.router.asn
        lan = injector.choose(
            lan for lan in injector.wiring.lans.values() if injector.routers[lan.gateway.node].asn != ours
        )
        injector.put(
            Announcement(prefix=subnet_of(f"{injector.choose(lan.hosts).address}/{injector.choose([25, 26])}"))
        )
