"""Mistakes about whom a policy or a rule means."""

from collections.abc import Callable, Iterator
from ipaddress import IPv4Network

from netarena_gym.envs.k8s.apps.parts import in_namespace, labelled
from netarena_gym.envs.k8s.faults.base import FaultKind, RuleLocation, Scene, spliced
from netarena_gym.envs.k8s.model.outside import ANYWHERE, network
from netarena_gym.envs.k8s.model.policy import EVERYTHING, Peer, Policy, Selector
from netarena_gym.envs.k8s.task import Fault

_DOCUMENTATION_RANGES = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")


def _each_pod_selector(scene: Scene, spoil: Callable[[Selector], Selector | None]) -> Iterator[Fault]:
    """Spoil the selector of a policy, or that of a peer."""
    targets: list[Policy | tuple[RuleLocation, int, Peer]] = [*scene.policies(), *scene.peers()]
    for target in scene.shuffled(targets):
        if isinstance(target, tuple):
            site, index, peer = target
            if peer.pod_selector and (spoiled := spoil(peer.pod_selector)):
                yield site.fault(site.with_peer(index, peer.but(pod_selector=spoiled)), excised=site.with_peer(index))
        elif spoiled := spoil(target.pod_selector):
            yield Fault(right=target, wrong=target.but(pod_selector=spoiled))


class AndTurnedOr(FaultKind, name="and_turned_or"):
    """An extra dash splits one peer, a namespace and its Pods, into two."""

    family = "selectors"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for site, index, peer in scene.peers():
            if peer.namespace_selector and peer.pod_selector:
                halves = Peer(namespace_selector=peer.namespace_selector), Peer(pod_selector=peer.pod_selector)
                yield site.fault(site.with_peer(index, *halves), excised=site.with_peer(index))


class SelectorMatchesNothing(FaultKind, name="selector_matches_nothing"):
    """A mistyped label leaves a Pod selector matching nothing."""

    family = "selectors"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        def mistype(selector: Selector) -> Selector | None:
            if not selector.match_labels:
                return None
            key, value = scene.rng.choice(sorted(selector.match_labels.items()))
            spoiled = selector.but(match_labels={**selector.match_labels, key: scene.mistyped(value)})
            return None if any(spoiled.matches(workload.labels) for workload in scene.app.workloads) else spoiled

        return _each_pod_selector(scene, mistype)


class InForNotIn(FaultKind, name="in_for_not_in"):
    """An expression has `In` for `NotIn`, or the other way round."""

    family = "selectors"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        def invert(selector: Selector) -> Selector | None:
            for index, expression in enumerate(selector.match_expressions):
                if opposite := {"In": "NotIn", "NotIn": "In"}.get(expression.operator):
                    inverted = spliced(selector.match_expressions, index, expression.but(operator=opposite))
                    return selector.but(match_expressions=inverted)
            return None

        return _each_pod_selector(scene, invert)


class WrongNamespaceSelector(FaultKind, name="wrong_namespace_selector"):
    """A peer looks in the wrong namespace, by a label that no namespace has, or only in its own."""

    family = "selectors"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for site, index, peer in scene.peers():
            if peer.namespace_selector and peer.namespace_selector != EVERYTHING:
                other = scene.rng.choice(scene.app.namespaces).name
                wrong: list[Selector | None] = [in_namespace(other)]
                wrong += [
                    labelled({key: scene.mistyped(value)})
                    for key, value in peer.namespace_selector.match_labels.items()
                ]
                wrong += [labelled({"name": value}) for value in peer.namespace_selector.match_labels.values()]
                wrong += [None] if peer.pod_selector else []
                spoiled = peer.but(namespace_selector=scene.rng.choice(wrong))
                yield site.fault(site.with_peer(index, spoiled), excised=site.with_peer(index))


class WrongIpBlockExcept(FaultKind, name="wrong_ip_block_except"):
    """An `ipBlock` has lost a range from its `except` list, or has gained one."""

    family = "selectors"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for site, index, peer in scene.peers():
            if (block := peer.ip_block) and (whole := network(block.cidr)) and whole.prefixlen < 30:
                if block.excepted and scene.rng.random() < 0.6:
                    excepted = spliced(block.excepted, scene.rng.randrange(len(block.excepted)))
                else:
                    excepted = tuple(sorted({*block.excepted, self._part_of(whole, scene)}))
                yield site.fault(site.with_peer(index, Peer(ip_block=block.but(excepted=excepted))))

    def _part_of(self, whole: IPv4Network, scene: Scene) -> str:
        return str(scene.rng.choice(_DOCUMENTATION_RANGES if whole == ANYWHERE else list(whole.subnets(2))))
