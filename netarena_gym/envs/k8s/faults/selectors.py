"""Faults in the selectors and address blocks that say whom a policy or a rule applies to."""

from collections.abc import Callable, Iterator
from ipaddress import IPv4Network

from netarena_gym.envs.k8s.apps.parts import in_namespace, labelled
from netarena_gym.envs.k8s.faults.base import AppSampler, FaultKind, RuleLocation, spliced
from netarena_gym.envs.k8s.model.outside import ANYWHERE, network
from netarena_gym.envs.k8s.model.policy import EVERYTHING, NetworkPolicy, Peer, Selector
from netarena_gym.envs.k8s.task import ObjectEdit

_DOCUMENTATION_RANGES = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")


def _each_pod_selector(sampler: AppSampler, corrupt: Callable[[Selector], Selector | None]) -> Iterator[ObjectEdit]:
    """Yield a fault for each Pod selector, of a policy or of a peer, for which `corrupt` returns a wrong one."""
    targets: list[NetworkPolicy | tuple[RuleLocation, int, Peer]] = [*sampler.policies(), *sampler.peers()]
    for target in sampler.shuffled(targets):
        if isinstance(target, tuple):
            location, index, peer = target
            if peer.pod_selector and (corrupted := corrupt(peer.pod_selector)):
                yield location.peer_fault(index, peer.but(pod_selector=corrupted))
        elif corrupted := corrupt(target.pod_selector):
            yield ObjectEdit(right=target, wrong=target.but(pod_selector=corrupted))


class AndTurnedOr(FaultKind, name="and_turned_or"):
    """An extra dash splits one peer, a namespace and its Pods, into two."""

    family = "selectors"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        for location, index, peer in sampler.peers():
            if peer.namespace_selector and peer.pod_selector:
                halves = Peer(namespace_selector=peer.namespace_selector), Peer(pod_selector=peer.pod_selector)
                yield location.peer_fault(index, *halves)


class SelectorMatchesNothing(FaultKind, name="selector_matches_nothing"):
    """A mistyped label leaves a Pod selector matching nothing."""

    family = "selectors"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield edits that misspell one label's value in a Pod selector, so that no workload matches."""

        def mistype(selector: Selector) -> Selector | None:
            """Return the selector with one value mistyped, or None if it has no labels or would still match."""
            if not selector.match_labels:
                return None
            key, value = sampler.rng.choice(sorted(selector.match_labels.items()))
            corrupted = selector.but(match_labels={**selector.match_labels, key: sampler.mistyped(value)})
            return None if any(corrupted.matches(workload.labels) for workload in sampler.app.workloads) else corrupted

        return _each_pod_selector(sampler, mistype)


class InForNotIn(FaultKind, name="in_for_not_in"):
    """An expression has `In` for `NotIn`, or the other way round."""

    family = "selectors"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield edits that invert the first `In` or `NotIn` expression of a Pod selector."""

        def invert(selector: Selector) -> Selector | None:
            """Return the selector with its first `In` or `NotIn` reversed, or None if it has neither."""
            for index, expression in enumerate(selector.match_expressions):
                if opposite := {"In": "NotIn", "NotIn": "In"}.get(expression.operator):
                    inverted = spliced(selector.match_expressions, index, expression.but(operator=opposite))
                    return selector.but(match_expressions=inverted)
            return None

        return _each_pod_selector(sampler, invert)


class WrongNamespaceSelector(FaultKind, name="wrong_namespace_selector"):
    """A peer looks in the wrong namespace, by a label that no namespace has, or only in its own."""

    family = "selectors"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield edits that replace a peer's namespace selector with a wrong one, or drop it."""
        for location, index, peer in sampler.peers():
            if peer.namespace_selector and peer.namespace_selector != EVERYTHING:
                other = sampler.rng.choice(sampler.app.namespaces).name
                wrong: list[Selector | None] = [in_namespace(other)]
                labels = peer.namespace_selector.match_labels
                wrong += [labelled({key: sampler.mistyped(value)}) for key, value in labels.items()]
                wrong += [labelled({"name": value}) for value in labels.values()]
                wrong += [None] if peer.pod_selector else []
                yield location.peer_fault(index, peer.but(namespace_selector=sampler.rng.choice(wrong)))


class WrongIpBlockExcept(FaultKind, name="wrong_ip_block_except"):
    """An `ipBlock` has lost a range from its `except` list, or has gained one."""

    family = "selectors"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield edits that drop a range from an `except` list, or add one."""
        for location, index, peer in sampler.peers():
            if (block := peer.ip_block) and (whole := network(block.cidr)) and whole.prefixlen < 30:
                if block.excepted and sampler.rng.random() < 0.6:
                    excepted = spliced(block.excepted, sampler.rng.randrange(len(block.excepted)))
                else:
                    excepted = tuple(sorted({*block.excepted, self._part_of(whole, sampler)}))
                yield location.fault(location.with_peer(index, Peer(ip_block=block.but(excepted=excepted))))

    def _part_of(self, whole: IPv4Network, sampler: AppSampler) -> str:
        """Return a random range inside `whole`: a quarter of it, or a documentation range if it is every address."""
        return str(sampler.rng.choice(_DOCUMENTATION_RANGES if whole == ANYWHERE else list(whole.subnets(2))))
