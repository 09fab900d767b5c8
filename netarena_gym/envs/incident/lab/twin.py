"""The grader's copy of the network, and the measurements that are made in it."""

import contextlib
import functools
import itertools
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from netarena_gym.emulator import netlink
from netarena_gym.emulator.delivery import DeliveryBarrier, on_one_cpu
from netarena_gym.emulator.dns import Records
from netarena_gym.emulator.namespace import LOOPBACK, write_sysctls
from netarena_gym.emulator.network import Network
from netarena_gym.envs.incident.lab import mirror
from netarena_gym.envs.incident.lab.attempts import AttemptSender, waves
from netarena_gym.envs.incident.lab.dials import dial
from netarena_gym.envs.incident.lab.firewall_copy import copy_firewall
from netarena_gym.envs.incident.lab.name_servers import FIRST_CLIENT_PORT, NameServers
from netarena_gym.envs.incident.lab.resolver import Files, in_hosts, resolve
from netarena_gym.envs.incident.lab.servers import Servers
from netarena_gym.envs.incident.lab.wire import Arrivals, Attempt, Dial, Measurement, Query, is_far
from netarena_gym.netmodel.addresses import has_duplicates

_FIRST_PORTS = (33_000, 59_000, 41_000, 51_000, 46_000, 36_000, 55_000)  # Across the range that Linux picks from.
_ROUNDS_OF_ATTEMPTS = 2
# Errors for an address that nobody has would wait for ARP, and fill the one ICMP socket that the host has for each CPU.
# "Fragmentation needed" is never limited.
_NO_ICMP_ERRORS = {"ipv4/icmp_ratemask": "6168", "ipv4/icmp_ratelimit": "3600000"}


class Twin:
    """A network with the live one's cabling, into which its state is copied, and through which the grader sends.

    It has no routing daemons. Where a live route has several next hops, it gets one at a time, so that every member is
    tried whatever the kernel's hash would choose.

    Args:
        live: the agent's network.
        plan: the arguments of the service's `load()`.
        dns: the running configuration of each name server.
        files: the lines of each node's files.
        barrier: tells when the packets that were sent have been delivered or dropped.
    """

    def __init__(
        self,
        live: Network,
        plan: Mapping[str, Any],
        dns: Mapping[str, str],
        files: Mapping[str, Files],
        barrier: DeliveryBarrier,
    ) -> None:
        self._live, self._files, self._barrier = live.namespaces, files, barrier
        self.network = Network(without_firewalls(plan["nodes"]), plan["segments"])
        self._nodes = self.network.namespaces
        self.name_servers = NameServers(self._nodes, dns, barrier, is_live=False)
        self._servers = Servers(self._nodes, plan["services"])
        self.sender = AttemptSender(self._nodes, barrier.wait)
        self.sender.add([*map(Attempt.read, plan["attempts"])])
        self._dials = [Dial(*each) for each in plan["dials"]]
        self._queries = [Query(*each) for each in plan["queries"]]
        self._standby: Mapping[str, Sequence[Sequence[str]]] = plan["standby"]
        self._providers: Sequence[str] = plan["providers"]
        self._routes: dict[str, mirror.Routes] = {}
        self._members: dict[str, int] = {}
        for name, own in plan["nodes"].items():
            self._nodes[name].enter()
            write_sysctls(_NO_ICMP_ERRORS)
            mirror.await_addresses(self._nodes[name].netlink)
            if own["iptables"] or own["ip6tables"] or own["nft"]:
                copy_firewall(self._live[name], self._nodes[name])
        self._shares_an_address = self._has_duplicates()

    def copy(self, node: str, with_firewall: bool) -> None:
        """Make one node equal to the live one, or raise `OSError`."""
        mirror.copy_settings(self._live[node], self._nodes[node])
        self.network.await_links(node)
        self._routes.pop(node, None)
        self.copy_routes([node])
        if with_firewall:
            copy_firewall(self._live[node], self._nodes[node])
        for namespace in self._nodes.values():  # A neighbour's link may have come up.
            mirror.await_addresses(namespace.netlink)
        self._shares_an_address = self._has_duplicates()

    def copy_routes(self, nodes: Sequence[str]) -> None:
        """Give these nodes their live routes and static neighbours, which is all that zebra changes by itself."""
        for node in nodes:
            mirror.copy_neighbours(self._live[node].netlink, self._nodes[node].netlink)
            if (routes := mirror.read_routes(self._live[node].netlink)) != self._routes.get(node):
                self._routes[node], self._members[node] = routes, 0
                mirror.write_routes(self._nodes[node].netlink, routes, 0)

    def cut(self, ends: Sequence[Sequence[str]], is_cut: bool) -> None:
        """Make both ends of a link discard all that they are to send, or stop that."""
        for node, dev in ends:
            index = self._nodes[node].index_of(dev)
            if is_cut:
                self._nodes[node].netlink.add_qdisc(index, limit=0, bits_per_second=0, burst=0)
            else:
                mirror.delete_qdisc(self._nodes[node].netlink, index)

    def try_on_each_path(self, numbers: Sequence[int]) -> list[Arrivals]:
        """Send some of the attempts as `measure()` does."""
        rounds = []
        for members in itertools.islice(self._choices_of_members(is_drill=True), _ROUNDS_OF_ATTEMPTS):
            self._choose_members(members)
            rounds.append(self._try_attempts(numbers))
        self._choose_members({})
        return rounds

    def measure(self, is_drill: bool = False) -> Measurement:
        """Send the attempts, the dials and the queries. In a drill, the attempts are sent on one path alone."""
        rounds, replies = [], []
        used: set[str] = set()
        for number, members in enumerate(self._choices_of_members(is_drill)):
            self._choose_members(members)
            with on_one_cpu():
                if self._barrier.is_icmp_clogged():
                    self._barrier.unclog_icmp(self._forget)
                before = self._packets_sent()
                replies.append(self._dial(_FIRST_PORTS[number % len(_FIRST_PORTS)]))
                used |= {link for link, count in self._packets_sent().items() if count > before[link]}
                if number == 0 or (number < _ROUNDS_OF_ATTEMPTS and members and not is_drill):
                    rounds.append(self._try_attempts(range(len(self.sender.attempts))))
        self._choose_members({})
        answers, served = self._resolve()
        with on_one_cpu():
            self._forget()
        return Measurement(rounds, replies, answers, served, sorted(used), ())

    def close(self) -> None:
        """End the daemons, and close the sockets and the network."""
        self.name_servers.close()
        self._servers.close()
        self.network.close()

    def _choices_of_members(self, is_drill: bool) -> Iterator[dict[str, int]]:
        """Yield which next hop each router is to take, for each round.

        All take their first, and then their second. After that, any two routers differ in some round, so that a
        request and its reply take different ways. A drill leaves those rounds out, and needs no second round for
        the sake of other source ports.
        """
        widths = {node: width for node, routes in self._routes.items() if (width := mirror.widest(routes)) > 1}
        for member in range(max(widths.values(), default=1 if is_drill else 2)):
            yield dict.fromkeys(widths, member)
        for bit in range((len(widths) - 1).bit_length() if widths and not is_drill else 0):
            yield {node: place >> bit & 1 for place, node in enumerate(sorted(widths))}

    def _choose_members(self, members: Mapping[str, int]) -> None:
        """Give each router one of its next hops: the one in `members`, or its first."""
        for node, present in self._members.items():
            if (member := members.get(node, 0)) != present:
                mirror.write_routes(self._nodes[node].netlink, self._routes[node], member)
                self._members[node] = member

    def _dial(self, first_port: int) -> list[str]:
        """Make every dial once."""
        groups = itertools.groupby(self._dials, lambda each: self._shares_an_address and each.node)
        results: list[str] = []
        for _, group in groups:
            self._forget_if_shared()
            results += dial(self._nodes, self._servers, [*group], first_port + len(results), self._barrier.wait)
        return results

    def _try_attempts(self, numbers: Sequence[int]) -> Arrivals:
        """Send some of the attempts once."""
        delivered: list[tuple[int, str, int]] = []
        answered: list[int] = []
        with on_one_cpu():
            for wave in waves(self.sender.attempts, numbers):
                with self._providers_owning({self.sender.attempts[number].address for number in wave}):
                    arrivals = self.sender.send(wave, self._forget_if_shared)
                delivered += arrivals.delivered
                answered += arrivals.answered
                self._forget()
        return Arrivals(delivered, answered)

    @contextlib.contextmanager
    def _providers_owning(self, addresses: Iterable[str]) -> Iterator[None]:
        """Give the far ones among some addresses to each provider's router, so that packets to them can arrive."""
        far = [*filter(is_far, addresses)]
        providers = [self._nodes[name].netlink for name in self._providers if far]
        own = [mirror.addresses(node) for node in providers]
        for node, address in itertools.product(providers, far):
            node.add_address(LOOPBACK, f"{address}/32")
        yield
        for node, kept in zip(providers, own, strict=True):
            for body in set(mirror.addresses(node)).difference(kept):
                node.send(netlink.RTM_NEWADDR + 1, body)

    def _resolve(self) -> tuple[list[Records], list[Records]]:
        """Make every query, and return the answers with the hosts files and without them."""
        self.name_servers.start()
        files = {node: {**own, "hosts": ()} for node, own in self._files.items()}
        ask = functools.partial(resolve, self._nodes, files, settle=self.name_servers.wait_until_idle)
        served: list[Records] = []
        for _, group in itertools.groupby(self._queries, lambda each: self._shares_an_address and each.node):
            self._forget_if_shared()
            served += ask([*group], FIRST_CLIENT_PORT + len(served))
        if None in served:  # dnsmasq holds a question back while it waits for the answer to the same one.
            self.name_servers.stop()
        pinned = (in_hosts(query, self._files[query.node]) for query in self._queries)
        return [own or answer for own, answer in zip(pinned, served, strict=True)], served

    def _packets_sent(self) -> dict[str, int]:
        """Return how many packets have been sent on each standby link."""
        return {link: sum(self._count(*end) for end in ends) for link, ends in self._standby.items()}

    def _count(self, node: str, dev: str) -> int:
        """Return how many packets an interface has sent."""
        links = self._nodes[node].netlink.links(with_statistics=True)
        return sum(link.packets_sent for link in links if link.name == dev)

    def _has_duplicates(self) -> bool:
        """Return whether two nodes have one address. ARP's caches then depend on who has spoken last."""
        return has_duplicates(node.netlink.addresses() for node in self._nodes.values())

    def _forget_if_shared(self) -> None:
        """Flush the caches if one node's traffic could decide the fate of the next one's."""
        if self._shares_an_address:
            self._forget()

    def _forget(self) -> None:
        """Flush all that the nodes have learnt of neighbours, paths and connections."""
        self.network.drain_path_caches(self._barrier.wait, socket.AF_UNSPEC)
        self._barrier.wait()
        self.network.forget_connections()


def without_firewalls(nodes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the plans of these nodes with no firewall to load."""
    return {name: {"calls": plan["calls"], "iptables": "", "nft": ""} for name, plan in nodes.items()}
