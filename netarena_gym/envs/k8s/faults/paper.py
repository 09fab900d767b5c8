"""The five kinds of the NetArena paper."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.apps.parts import pods
from netarena_gym.envs.k8s.faults.base import AppSampler, FaultKind, RuleLocation, spliced
from netarena_gym.envs.k8s.model.application import Workload
from netarena_gym.envs.k8s.model.policy import NetworkPolicy, Peer, PolicyPort, Rule, Selector
from netarena_gym.envs.k8s.task import ObjectEdit


def _listed_values(peer: Peer) -> tuple[str, ...]:
    """Return the values of a peer whose Pod selector is a single `In` expression, and none for any other peer."""
    selector = peer.pod_selector
    if selector and not selector.match_labels and [each.operator for each in selector.match_expressions] == ["In"]:
        return selector.match_expressions[0].values
    return ()


def _listing(peer: Peer, values: tuple[str, ...]) -> Peer:
    """Return a copy of a peer that selects Pods by one `In` expression, with `values` in that expression."""
    assert peer.pod_selector
    listed = peer.pod_selector.match_expressions[0].but(values=values)
    return pods(Selector(match_expressions=(listed,)), peer.namespace_selector)


class IngressPeerRemoved(FaultKind, name="ingress_peer_removed"):
    """An ingress rule has lost one of its callers."""

    family = "paper"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield edits that drop one value from a peer's `In` list, or else a whole peer of Pods."""
        for location, index, peer in sampler.peers("ingress"):
            if len(values := _listed_values(peer)) > 1:
                fewer = spliced(values, sampler.rng.randrange(len(values)))
                yield location.fault(location.with_peer(index, _listing(peer, fewer)))
            elif peer.pod_selector:
                yield location.fault(location.with_peer(index))


class IngressPeerAdded(FaultKind, name="ingress_peer_added"):
    """An ingress rule admits a caller that it should not."""

    family = "paper"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        for location in sampler.rules("ingress"):
            if location.rule.peers:
                for other in sampler.unmentioned(location)[:2]:
                    yield location.fault(self._admit(sampler, location, other))

    def _admit(self, sampler: AppSampler, location: RuleLocation, other: Workload) -> NetworkPolicy:
        """Return the policy with `other` added to the rule's peers, in the rule's own style and at a random place."""
        index = sampler.rng.randrange(len(location.rule.peers))
        peer = location.rule.peers[index]
        if peer.pod_selector and (values := _listed_values(peer)) and not peer.namespace_selector:
            value = other.labels.get(peer.pod_selector.match_expressions[0].key)
            if value:
                return location.with_peer(index, _listing(peer, tuple(sorted([*values, value]))))
        return location.with_peer(index, *sampler.shuffled([peer, sampler.peer_for(other, location.policy)]))


class WrongPort(FaultKind, name="wrong_port"):
    """A rule has the wrong port number."""

    family = "paper"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        for location, index, entry in sampler.ports():
            if isinstance(entry.port, int) and not entry.end_port:
                yield location.fault(location.with_port(index, entry.but(port=sampler.near(entry.port))))


class WrongProtocol(FaultKind, name="wrong_protocol"):
    """A rule has UDP for TCP, or TCP for UDP."""

    family = "paper"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        for location, index, entry in sampler.ports():
            swapped = entry.but(protocol="UDP" if entry.protocol == "TCP" else "TCP")
            if swapped not in location.rule.ports:
                yield location.fault(location.with_port(index, swapped))


class WrongEgress(FaultKind, name="wrong_egress"):
    """An egress rule leads to the wrong workload, or to only one where it should allow many."""

    family = "paper"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield edits that point an egress rule at another workload, or narrow a wide one to a single workload."""
        for location in sampler.rules("egress"):
            for other in sampler.unmentioned(location)[:1]:
                peer = sampler.peer_for(other, location.policy)
                if not location.rule.peers:
                    ports = [PolicyPort(protocol=own.protocol, port=own.container_port) for own in other.ports[:1]]
                    narrowed = Rule(peers=(peer,), ports=location.rule.ports or tuple(ports))
                    yield location.fault(location.with_rule(narrowed), excised=location.with_rule())
                elif (first := location.rule.peers[0]).pod_selector and not first.namespace_selector:
                    yield location.fault(location.with_peer(0, peer))
            if location.rule.peers == (pods(Selector()),):
                callee = sampler.rng.choice(sampler.servers(location) or sampler.app.workloads)
                if callee.labels:
                    yield location.peer_fault(0, sampler.peer_for(callee, location.policy))
