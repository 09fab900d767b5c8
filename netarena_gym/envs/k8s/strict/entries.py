"""Policies taken apart into entries, each of which allows one peer on one port."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Direction, NetworkPolicy, Peer, PolicyPort, Rule, Selector
from netarena_gym.envs.k8s.model.reach import Inventory


class IsolatedPods(NamedTuple):
    """A policy's scope: the namespace and the selector of the Pods that it isolates, in one direction."""

    namespace: str
    selector: Selector
    direction: Direction

    def policy(self, *rules: Rule) -> NetworkPolicy:
        """Return a policy that has this scope and these rules."""
        spec = {"pod_selector": self.selector, "policy_types": [self.direction.capitalize()], self.direction: rules}
        return NetworkPolicy.read(self.namespace, "scope", spec)

    def subjects(self, inventory: Inventory) -> tuple[str, ...]:
        """Return the keys of the workloads that are isolated."""
        return inventory.matching(self.namespace, self.selector)


class RuleEntry(NamedTuple):
    """One peer and one port entry of a rule that is in force. None stands for every peer, or every port."""

    scope: IsolatedPods
    peer: Peer | None
    port: PolicyPort | None

    def peers(self, inventory: Inventory) -> tuple[str, ...]:
        """Return the keys of the workloads that the peer selects."""
        if self.peer is None:
            return tuple(inventory.workloads)
        where = self.peer.namespace_selector or self.scope.namespace
        return () if self.peer.ip_block else inventory.matching(where, self.peer.pod_selector)

    def port_numbers(self, inventory: Inventory) -> set[int]:
        """Return the numbers that the entry's port has on the workloads that it leads to."""
        if not (self.port and self.port.port):
            return set()
        servers = self.scope.subjects(inventory) if self.scope.direction == "ingress" else self.peers(inventory)
        numbers = (inventory.workloads[key].port_number(self.port.port, self.port.protocol) for key in servers)
        return set(filter(None, numbers))

    def names_unknown_port(self, inventory: Inventory) -> bool:
        """Return whether the port is a name that none of the workloads that it leads to has."""
        return bool(self.port and isinstance(self.port.port, str) and not self.port_numbers(inventory))


def scopes(policies: Iterable[NetworkPolicy]) -> set[IsolatedPods]:
    """Return the scope of each policy, in each direction that it governs."""
    return {IsolatedPods(p.namespace, p.pod_selector, d) for p in policies for d in DIRECTIONS if p.governs(d)}


def entries(policies: Iterable[NetworkPolicy]) -> frozenset[RuleEntry]:
    """Return the entries of all these policies, which together allow just what the policies allow."""
    return frozenset().union(*map(_entries_of, policies))


@functools.lru_cache(maxsize=2048)
def _entries_of(policy: NetworkPolicy) -> frozenset[RuleEntry]:
    """Split one policy into an entry for each pair of a peer and a port in its rules that are in force."""
    return frozenset(
        RuleEntry(scope, peer, port)
        for scope in scopes([policy])
        for rule in policy.rules(scope.direction)
        for peer in [single for listed in rule.peers for single in _one_per_value(listed)] or [None]
        for port in rule.ports or [None]
    )


def _one_per_value(peer: Peer) -> Iterator[Peer | None]:
    """Yield a peer for each value of the Pod selector's first `In` expression, or else the peer itself."""
    if selector := peer.pod_selector:
        for listing in selector.match_expressions:
            if listing.operator == "In" and listing.key not in selector.match_labels:
                others = tuple(each for each in selector.match_expressions if each is not listing)
                for value in listing.values:
                    labels = {**selector.match_labels, listing.key: value}
                    yield peer.but(pod_selector=selector.but(match_labels=labels, match_expressions=others))
                return
    yield peer
