"""Finding the traffic that a changed setting can apply to, by the addresses that it tests."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.emulator.review import snapshot
from netarena_gym.emulator.review.matches import ADDRESS_FIELDS, Predicate
from netarena_gym.emulator.review.snapshot import ConfigEntry, Snapshot
from netarena_gym.netmodel.addresses import has_duplicates, span
from netarena_gym.netmodel.flows import Flow

_OF_OWN_TRAFFIC = {
    ("sysctl", f"ipv4/{name}") for name in ("ip_default_ttl", "icmp_echo_ignore_all", "icmp_echo_ignore_broadcasts")
}


def is_for_own_traffic(entry: ConfigEntry) -> bool:
    """Return whether an entry is a sysctl that has no bearing on what its node forwards."""
    return entry.group in _OF_OWN_TRAFFIC


def is_a_local_route(entry: ConfigEntry) -> bool:
    """Return whether an entry is a route by which a node takes packets as its own, without having their address."""
    return entry.group[0] == "route" and not (entry.implied or entry.match[0].required)


def may_alter_nat(entries: Iterable[ConfigEntry], now: Snapshot) -> bool:
    """Return whether changed entries translate addresses, or share a firewall table with a rule that does."""
    tables = {entry.group[1:3] for entry in now if entry.translates}
    return any(entry.translates or entry.group[1:3] in tables for entry in entries)


class AddressesInUse:
    """The addresses that packets can carry in a network at one moment. It holds while the agent leaves NAT alone.

    Args:
        namespaces: each node's network namespace.
        nat: the node of each of the task's NAT rules, with the address that it gives packets, or None to masquerade.
    """

    def __init__(self, namespaces: Mapping[str, NetworkNamespace], nat: Iterable[Sequence[str | None]]) -> None:
        own = {node: namespace.netlink.addresses() for node, namespace in namespaces.items()}
        self.has_duplicates = has_duplicates(own.values())
        """Whether two nodes have one address. Which of them gets a packet then depends on what was sent before it."""
        self._own = {node: _numbers(addresses) for node, addresses in own.items()}
        self._anywhere = {0}  # A node with no address sends from this one.
        for node, address in nat:
            self._anywhere |= _numbers([address]) if address else self._own[str(node)]

    def inert_test(self, further: Iterable[str]) -> Callable[[ConfigEntry], bool]:
        """Return a test of whether an entry names an address that no packet carries, even with `further` ones."""
        carried = self._anywhere.union(_numbers(further), *self._own.values())
        return functools.cache(lambda entry: not all(any(map(test.holds, carried)) for test in _address_tests(entry)))

    def flows_affected(
        self, node: str, entries: Collection[ConfigEntry], now: Snapshot, flows: Mapping[int, Flow]
    ) -> set[int]:
        """Return the numbers of those `flows` that a node's changed `entries` can affect. `now` is its snapshot."""
        # A reverse-path filter looks up the sender of an ARP request too, which may be a router on any flow's way.
        checks_paths = any(snapshot.is_reverse_path_filter(entry) and entry.value != "0" for entry in now)
        affected: set[int] = set()
        for entry in entries:
            if is_for_own_traffic(entry):
                affected.update(number for number, flow in flows.items() if node in (flow.source, flow.target))
            elif entry.group[0] == "rule" or (entry.group[0] == "route" and not checks_paths):
                tests = [
                    self._carries(test) for test in _address_tests(entry) if not any(map(test.holds, self._anywhere))
                ]
                affected.update(number for number, flow in flows.items() if all(test(flow) for test in tests))
            else:
                return set(flows)
        return affected if entries else set(flows)  # What has changed may be something that no snapshot shows.

    def _carries(self, test: Predicate) -> Callable[[Flow], bool]:
        """Return a test of whether a flow's requests or replies can carry an address that passes `test`."""
        nodes = {node for node, own in self._own.items() if any(map(test.holds, own))}
        return lambda flow: flow.source in nodes or flow.target in nodes or test.holds(span(flow.address)[0])


def _address_tests(entry: ConfigEntry) -> list[Predicate]:
    """Return the tests of an address that a packet must pass for an entry to apply to it."""
    return [test for test in entry.match if test.required and test.field in ADDRESS_FIELDS]


def _numbers(addresses: Iterable[str]) -> set[int]:
    """Return addresses as numbers."""
    return {span(address)[0] for address in addresses}
