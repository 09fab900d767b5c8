"""Comparing what a network does with each class of traffic to what it did at the start, and does when healthy."""

import contextlib
import functools
import itertools
import socket
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from netarena_gym.emulator.delivery import DeliveryBarrier, on_one_cpu
from netarena_gym.emulator.network import Network
from netarena_gym.emulator.review.classes import AuditLayout
from netarena_gym.emulator.review.conversation import Conversations
from netarena_gym.emulator.review.matches import ECHO_REQUEST
from netarena_gym.emulator.review.results import ANSWERED, ARRIVED, BLOCKED, LOCALHOST, Deviation, Fate, Traffic
from netarena_gym.netmodel.addresses import ANYWHERE

_TEMPORARY_METRIC = 4242


class AuditedNetwork(NamedTuple):
    """A handle on a network that an audit sends traffic through, with the means to wait for its packets."""

    network: Network
    barrier: DeliveryBarrier
    await_delivery: Callable[[], None]
    """In the agent's network this also waits for what a qdisc holds back, which the barrier does not."""
    empty_services: Callable[[], None] = lambda: None
    """Ends the connections that wait at the listed services. Only the agent's network runs those."""


class Audit:
    """The sender of an episode's audits. It keeps the fates of traffic in the two copies, which never change.

    An audit sends packets for each class of traffic through the agent's network, and through copies of it at the start
    and when healthy. A class's fate is how far its packets get, and where they arrive.

    Args:
        layout: the cabling.
        start, healthy: return the copies of the network. Neither is asked for until some traffic must be sent in it.
        addresses: each node's own addresses, at the start and when healthy.
    """

    def __init__(
        self,
        layout: AuditLayout,
        start: Callable[[], AuditedNetwork],
        healthy: Callable[[], AuditedNetwork],
        addresses: Mapping[str, Collection[str]],
    ) -> None:
        self._layout, self._addresses = layout, addresses
        self._start = functools.partial(self._fates_in, start, {})
        self._healthy = functools.partial(self._fates_in, healthy, {})

    def deviations(self, live: AuditedNetwork, classes: Sequence[Traffic], only_harm: bool) -> list[Deviation]:
        """Send the classes through the agent's network and its copies, and return those that fare wrongly in it.

        With `only_harm`, those that fare as they did at the start are left out, which often spares the healthy copy.
        """
        now = self._fates_in(lambda: live, {}, classes)
        if only_harm:
            start = self._start(classes)
            classes = [traffic for traffic in classes if now[traffic] != start[traffic]]
        healthy = self._healthy(classes)
        pairs = ((traffic, now[traffic], healthy[traffic]) for traffic in classes)
        deviating = {
            traffic: (fate, meant)
            for traffic, fate, meant in pairs
            if fate and meant and (self._falls_short(traffic, fate, meant) or (fate.progress and not meant.progress))
        }
        start, found = self._start(list(deviating)), []
        for traffic, (fate, meant) in deviating.items():
            before = start[traffic] or fate
            if meant.progress:
                common = before._replace(progress=min(before.progress, meant.progress))
                is_harm = before[1:] == meant[1:] and self._falls_short(traffic, fate, common)
            else:
                is_harm = not before.progress
            # Where the datagram itself deviates, the class that has a plain reply shows that.
            is_repeat = traffic.error and not (fate.progress and meant.progress)
            if not is_repeat and (is_harm or not traffic.counts_only_as_harm):
                found.append(Deviation(traffic, fate, meant, is_harm))
        return found

    def _falls_short(self, traffic: Traffic, fate: Fate, meant: Fate) -> bool:
        """Return whether traffic that works with the fate `meant` gets less far, or arrives otherwise."""
        has_route = traffic.address in (*self._layout.outside_addresses, LOCALHOST)
        if traffic.source in self._layout.outside_hosts and not has_route:
            return False  # It was sent by a route that its host does not have.
        needed = ANSWERED if _is_ping(traffic) or traffic.protocol == socket.IPPROTO_TCP else ARRIVED
        return meant.progress >= needed and (fate.progress < meant.progress or fate[1:] != meant[1:])

    def _fates_in(
        self, subject: Callable[[], AuditedNetwork], known: dict[Traffic, Fate | None], classes: Sequence[Traffic]
    ) -> Mapping[Traffic, Fate | None]:
        """Send those classes that are not `known` yet through a network, and return all that is then known.

        `subject` returns the network. `known` is a cache of fates in it, which this call adds to.
        """
        if not (unknown := [traffic for traffic in classes if traffic not in known]):
            return known
        network, barrier, await_delivery, empty_services = subject()

        def forget() -> None:
            """Close the listeners, and flush what the nodes have learnt of paths and connections."""
            conversations.close_listeners()
            await_delivery()
            network.drain_path_caches(await_delivery)
            network.forget_connections()

        def exchange(traffic: Traffic) -> Fate | None:
            """Return a class's fate. A ping that no node could answer is sent again."""
            fate = conversations.exchange(traffic)
            if _is_ping(traffic) and fate and fate.progress == ARRIVED and barrier.is_icmp_clogged():
                barrier.unclog_icmp(forget)
                fate = conversations.exchange(traffic)
            return self._without_own_sender(traffic, fate)

        protocols = {traffic.protocol for traffic in unknown} | {socket.IPPROTO_ICMP for each in unknown if each.error}
        conversations = Conversations(network.namespaces, protocols, await_delivery, empty_services)
        with on_one_cpu(), contextlib.closing(conversations):
            for source, batch in itertools.groupby(unknown, key=lambda traffic: traffic.source):
                forget()  # Or one source's traffic could pass for replies to another's, or poison its ARP caches.
                with self._route_inwards(network, source):
                    known |= {traffic: exchange(traffic) for traffic in batch}
            forget()
        return known

    def _without_own_sender(self, traffic: Traffic, fate: Fate | None) -> Fate | None:
        """Return a fate with its `sender` blanked if that is the source's own address, or the source is a router."""
        if fate is None or fate.progress == BLOCKED:
            return fate
        is_router = traffic.source not in self._layout.lan_of
        return fate._replace(sender="") if is_router or fate.sender in self._addresses[traffic.source] else fate

    @contextlib.contextmanager
    def _route_inwards(self, network: Network, source: str) -> Iterator[None]:
        """Give a host of the outside a route to the site for a while. Only the site's filters may keep it out."""
        netlink, route = network.namespaces[source].netlink, None
        with contextlib.suppress(OSError):
            if source in self._layout.outside_hosts:
                route = netlink.add_route(ANYWHERE, via=self._layout.outside_addresses[0], metric=_TEMPORARY_METRIC)
        yield
        if route:
            netlink.delete_route(route)


def _is_ping(traffic: Traffic) -> bool:
    """Return whether a class is of echo requests, which the target's kernel answers."""
    return (traffic.protocol, traffic.source_port) == (socket.IPPROTO_ICMP, ECHO_REQUEST)
