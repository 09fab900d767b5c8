"""The five kinds of the NetArena paper."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.apps.parts import pods
from netarena_gym.envs.k8s.faults.base import FaultKind, RuleLocation, Scene, spliced
from netarena_gym.envs.k8s.model.application import Workload
from netarena_gym.envs.k8s.model.policy import Peer, Policy, PolicyPort, Rule, Selector
from netarena_gym.envs.k8s.task import Fault


def _listed_values(peer: Peer) -> tuple[str, ...]:
    """The values of a peer that is just one `In` list."""
    selector = peer.pod_selector
    if selector and not selector.match_labels and [each.operator for each in selector.match_expressions] == ["In"]:
        return selector.match_expressions[0].values
    return ()


def _listing(peer: Peer, values: tuple[str, ...]) -> Peer:
    assert peer.pod_selector
    listed = peer.pod_selector.match_expressions[0].but(values=values)
    return pods(Selector(match_expressions=(listed,)), peer.namespace_selector)


class IngressPeerRemoved(FaultKind, name="ingress_peer_removed"):
    """An ingress rule has lost one of its callers."""

    family = "paper"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for site, index, peer in scene.peers("ingress"):
            if len(values := _listed_values(peer)) > 1:
                yield site.fault(
                    site.with_peer(index, _listing(peer, spliced(values, scene.rng.randrange(len(values)))))
                )
            elif peer.pod_selector:
                yield site.fault(site.with_peer(index))


class IngressPeerAdded(FaultKind, name="ingress_peer_added"):
    """An ingress rule admits a caller that it should not."""

    family = "paper"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for site in scene.sites("ingress"):
            if site.rule.peers:
                yield from (site.fault(self._admit(scene, site, stranger)) for stranger in scene.strangers(site)[:2])

    def _admit(self, scene: Scene, site: RuleLocation, stranger: Workload) -> Policy:
        """In the rule's own style, and anywhere in its list."""
        index = scene.rng.randrange(len(site.rule.peers))
        peer = site.rule.peers[index]
        if peer.pod_selector and (values := _listed_values(peer)) and not peer.namespace_selector:
            value = stranger.labels.get(peer.pod_selector.match_expressions[0].key)
            if value:
                return site.with_peer(index, _listing(peer, tuple(sorted([*values, value]))))
        return site.with_peer(index, *scene.shuffled([peer, scene.peer_for(stranger, site.policy)]))


class WrongPort(FaultKind, name="wrong_port"):
    """A rule has the wrong port number."""

    family = "paper"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for site, index, entry in scene.ports():
            if isinstance(entry.port, int) and not entry.end_port:
                yield site.fault(site.with_port(index, entry.but(port=scene.near(entry.port))))


class WrongProtocol(FaultKind, name="wrong_protocol"):
    """A rule has UDP for TCP, or TCP for UDP."""

    family = "paper"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for site, index, entry in scene.ports():
            swapped = entry.but(protocol="UDP" if entry.protocol == "TCP" else "TCP")
            if swapped not in site.rule.ports:
                yield site.fault(site.with_port(index, swapped))


class WrongEgress(FaultKind, name="wrong_egress"):
    """An egress rule leads to the wrong workload, or to only one where it should allow many."""

    family = "paper"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for site in scene.sites("egress"):
            for stranger in scene.strangers(site)[:1]:
                peer = scene.peer_for(stranger, site.policy)
                if not site.rule.peers:
                    ports = [PolicyPort(protocol=own.protocol, port=own.container_port) for own in stranger.ports[:1]]
                    narrowed = Rule(peers=(peer,), ports=site.rule.ports or tuple(ports))
                    yield site.fault(site.with_rule(narrowed), excised=site.with_rule())
                elif (first := site.rule.peers[0]).pod_selector and not first.namespace_selector:
                    yield site.fault(site.with_peer(0, peer))
            if site.rule.peers == (pods(Selector()),):
                callee = scene.rng.choice(scene.servers(site) or scene.app.workloads)
                if callee.labels:
                    yield site.fault(site.with_peer(0, scene.peer_for(callee, site.policy)), excised=site.with_rule())
