"""The cap on the entries that one network's commands can put in the host's ARP table, which all namespaces share."""

from collections.abc import Collection

from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.emulator.netlink import Netlink

MAX_ENTRIES = 256
"""A quarter of the table's stock size. IPv6 neighbours count too."""

_HEADROOM = 64  # One packet can add several entries: a broadcast ping adds two for each host that answers.


class ArpCap:
    """Keeps a network's dynamic entries under `MAX_ENTRIES`, by evicting them. Call `enforce()` before each packet.

    Evicting costs a command nothing, since a neighbour that exists is resolved again at its next packet.

    Args:
        home: the netlink socket of a namespace that no agent can configure.
        namespaces: the network's nodes.
    """

    def __init__(self, home: Netlink, namespaces: Collection[NetworkNamespace]) -> None:
        self._home, self._nodes = home, [namespace.netlink for namespace in namespaces]
        self._count_again_at = 0

    def enforce(self) -> None:
        """Evict entries if the next packet could pass the cap: the unresolved ones, or if too few are, then all."""
        # The host's count of all entries ever made is one cheap request, and ours cannot have grown by more.
        if (made := self._home.neighbours_ever_made()) < self._count_again_at:
            return
        limit = MAX_ENTRIES - _HEADROOM
        entries = {node: node.dynamic_neighbours() for node in self._nodes}
        count = sum(map(len, entries.values()))
        if count >= limit:
            spares_resolved = sum(entry.is_resolved for own in entries.values() for entry in own) < limit // 2
            for node, own in entries.items():
                evicted = [entry for entry in own if not (spares_resolved and entry.is_resolved)]
                node.delete_neighbours(evicted)
                count -= len(evicted)
        self._count_again_at = made + limit - count
