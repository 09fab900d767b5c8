"""Faults of BGP's sessions and policies."""

from netarena_gym.envs.dynamic_routing.designs.fabric import FILTER_NAMES, FILTER_SEQUENCE, sample_asns
from netarena_gym.envs.dynamic_routing.designs.systems import ALL_ROUTES, CUSTOMER_ROUTES
from netarena_gym.envs.dynamic_routing.faults.base import FrrFault
from netarena_gym.envs.dynamic_routing.injector import Injector
from netarena_gym.envs.dynamic_routing.statements import (
    Announcement,
    Client,
    MapEntry,
    MaximumPrefix,
    Neighbour,
    NeighbourRouteMap,
    NextHopSelf,
    OfNeighbour,
    PrefixEntry,
    Shutdown,
)
from netarena_gym.netmodel.addresses import offset, size, subnet_of


class _BgpFault(FrrFault):
    """The base of the kinds that need a network with BGP."""

    family = "bgp"


class BgpWrongRemoteAs(_BgpFault, name="bgp_wrong_remote_as"):
    """A router expects another system at the far end of a link."""

    def inject(self, injector: Injector) -> None:
        end = injector.ebgp_link()
        known = {router.asn for router in injector.routers.values()}
        numbers = sorted(
            {*known, *sample_asns(injector.rng, 2)} - {injector.router.asn, injector.routers[end.peer].asn}
        )
        injector.put(Neighbour(address=end.peer_address, remote_as=injector.choose(numbers)))


class BgpWrongNeighbour(_BgpFault, name="bgp_wrong_neighbour"):
    """A neighbour is configured under an address that nobody has."""

    def inject(self, injector: Injector) -> None:
        end = injector.ebgp_link()
        addresses = (offset(end.subnet, place) for place in range(1, size(end.subnet) - 1))
        wrong = injector.choose(address for address in addresses if address not in injector.wiring.owners)
        for item in injector.router:
            if isinstance(item, OfNeighbour) and item.address == end.peer_address:
                injector.drop(item)
                injector.put(item.model_copy(update={"address": wrong}))


class BgpNeighbourShutdown(_BgpFault, name="bgp_neighbour_shutdown"):
    """A session is shut down."""

    def inject(self, injector: Injector) -> None:
        injector.put(Shutdown(address=injector.neighbour_statement(Neighbour).address))


class BgpMissingNetwork(_BgpFault, name="bgp_missing_network"):
    """A router does not announce one of its subnets."""

    def inject(self, injector: Injector) -> None:
        injector.drop(injector.statement(Announcement))


class BgpMissingPolicy(_BgpFault, name="bgp_missing_policy"):
    """An eBGP session has no route map in one direction, so no route passes that way."""

    def inject(self, injector: Injector) -> None:
        injector.drop(injector.neighbour_statement(NeighbourRouteMap))


class BgpPrefixListLength(_BgpFault, name="bgp_prefix_list_length"):
    """A prefix list has the right block and the wrong lengths."""

    def inject(self, injector: Injector) -> None:
        entry = injector.statement(PrefixEntry, lambda entry: entry.le)
        lengths = injector.choose([{"le": 0}, {"le": 22}, {"le": 23}, {"ge": 25, "le": 28}])
        injector.put(entry.model_copy(update=lengths))
        injector.compare_with(injector.choose(injector.wiring.ends[injector.name]).peer)


class BgpRouteMapDeny(_BgpFault, name="bgp_route_map_deny"):
    """A route map denies routes that must pass."""

    def inject(self, injector: Injector) -> None:
        """Turn a route map's permit entry into a deny, or put an entry that denies one subnet ahead of it."""
        entry = injector.statement(MapEntry, lambda entry: entry.action == "permit")
        has_a_filter = any(other.name in FILTER_NAMES for other in injector.router.all(PrefixEntry))
        if has_a_filter or injector.rng.random() < 0.4:
            injector.put(entry.model_copy(update={"action": "deny"}))
            return
        name, lan = injector.choose(FILTER_NAMES), injector.choose(injector.wiring.lans.values())
        injector.put(PrefixEntry(name=name, sequence=10, prefix=lan.subnet))
        injector.put(MapEntry(name=entry.name, sequence=FILTER_SEQUENCE, action="deny", prefix_list=name))


class BgpMissingNextHopSelf(_BgpFault, name="bgp_missing_next_hop_self"):
    """A border router passes routes inwards with a next hop that only it can reach."""

    def inject(self, injector: Injector) -> None:
        injector.drop(injector.neighbour_statement(NextHopSelf))


class BgpMissingReflectorClient(_BgpFault, name="bgp_missing_reflector_client"):
    """A route reflector has two neighbours that are not its clients, and so never hear each other's routes."""

    def inject(self, injector: Injector) -> None:
        client = injector.statement(Client)
        injector.drop(client)
        for neighbour in injector.router.all(Neighbour):  # Either may be made a client.
            is_plain = neighbour.remote_as == injector.router.asn and not injector.router.get(Client, neighbour.address)
            if is_plain or neighbour.address == client.address:
                injector.may_flap(injector.name, injector.owner(neighbour.address))


class BgpMaximumPrefix(_BgpFault, name="bgp_maximum_prefix"):
    """A neighbour sends more prefixes than it may, so its session is held down."""

    def inject(self, injector: Injector) -> None:
        end = injector.ebgp_link(lambda end: not injector.routers[end.router].get(MaximumPrefix, end.peer_address))
        injector.put(MaximumPrefix(address=end.peer_address, limit=injector.choose([1, 1, 2, 3])))
        # The usual repair ends with `clear`, by which time the session may be up again.
        injector.may_flap(end.router, end.peer)


class BgpRouteLeak(_BgpFault, name="bgp_route_leak"):
    """A system gives a peer or a provider the routes that are only for its customers."""

    def inject(self, injector: Injector) -> None:
        policy = injector.statement(NeighbourRouteMap, lambda policy: policy.route_map == CUSTOMER_ROUTES)
        injector.put(policy.model_copy(update={"route_map": ALL_ROUTES}))


class BgpHijack(_BgpFault, name="bgp_hijack"):
    """A router announces a part of a subnet of another system, and draws its traffic."""

    def inject(self, injector: Injector) -> None:
        injector.any_router()
        ours, lans = injector.router.asn, injector.wiring.lans.values()
        victim = injector.choose(lan for lan in lans if injector.routers[lan.gateway.node].asn != ours)
        address, length = injector.choose(victim.hosts).address, injector.choose([25, 26])
        injector.put(Announcement(prefix=subnet_of(f"{address}/{length}")))
