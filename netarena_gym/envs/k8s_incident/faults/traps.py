"""Traps whose danger can be read from the stored objects."""

import itertools

from netarena_gym.envs.k8s.apps.parts import in_namespace, labelled, pods
from netarena_gym.envs.k8s.faults.base import RuleLocation
from netarena_gym.envs.k8s.model.application import Namespace
from netarena_gym.envs.k8s.model.policy import EVERYTHING, NetworkPolicy, Peer, Rule
from netarena_gym.envs.k8s_incident.faults import canaries, labels
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault, policy_fault
from netarena_gym.envs.k8s_incident.faults.borrowed import borrowed
from netarena_gym.envs.k8s_incident.faults.pods import never_ready, scaled_to_zero
from netarena_gym.envs.k8s_incident.faults.policies import stray_policy
from netarena_gym.envs.k8s_incident.faults.trap import MAX_TRIED, Combinations, TrapKind, own_rules
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from netarena_gym.envs.k8s_incident.task import ClusterFault


def _without_a_peer(scene: ClusterScene, location: RuleLocation, index: int) -> ClusterFault:
    """Return the fault by which a rule loses one peer, or one of the workloads that the peer lists."""
    peer = location.rule.peers[index]
    listing = peer.pod_selector.match_expressions if peer.pod_selector else ()
    if peer.pod_selector and listing and listing[0].operator == "In" and len(values := listing[0].values) > 1:
        fewer = listing[0].but(values=tuple(sorted(scene.rng.sample(values, len(values) - 1))))
        narrower = peer.but(pod_selector=peer.pod_selector.but(match_expressions=(fewer, *listing[1:])))
        return policy_fault(location, location.with_peer(index, narrower))
    return policy_fault(location, location.with_peer(index))


def _whole_namespace(peer: Peer) -> Peer:
    """Return a peer that has lost its Pod selector."""
    return Peer(namespace_selector=peer.namespace_selector) if peer.namespace_selector else pods(EVERYTHING)


def _free_to_call(scene: ClusterScene, target: Deployment) -> list[Deployment]:
    """Return the Deployments that may not call one, and whose own egress would let them."""
    confined = scene.inventory.permits(scene.cluster.policies, "egress", ())
    others = (
        e for e in scene.deployments() if e is not target and (e.key, target.key) not in scene.simulator.access.flows
    )
    return [each for each in others if each.key not in confined or target.key in confined[each.key]]


def _admitting(location: RuleLocation, other: Deployment) -> NetworkPolicy:
    """Return a policy whose rule admits one more Deployment."""
    where = in_namespace(other.namespace) if other.namespace != location.policy.namespace else None
    return location.with_peer(0, pods(labelled(other.selector), where), location.rule.peers[0])


class AllowAllMasksMissingRule(TrapKind, name="allow_all_masks_missing_rule"):
    """A stray allow-all carries traffic whose own rule is missing, so deleting it causes an outage."""

    def combine(self, scene: ClusterScene) -> Combinations:
        for location, subject in own_rules(scene, "ingress", "egress"):
            wide = scene.rng.choice([Rule(), Rule(ports=location.rule.ports)])
            missing = _without_a_peer(scene, location, scene.rng.randrange(len(location.rule.peers)))
            yield [missing, stray_policy(scene, subject, location.direction, wide)]


class WidePeerCarriesCaller(TrapKind, name="wide_peer_carries_caller"):
    """A peer admits a whole namespace, and a caller or one of its Pods lacks the label that it should ask for."""

    def combine(self, scene: ClusterScene) -> Combinations:
        for location, _ in own_rules(scene, "ingress"):
            for index, peer in enumerate(location.rule.peers):
                wanted = peer.pod_selector.match_labels if peer.pod_selector else {}
                callers = [e for e in scene.deployments() if e.key in scene.inventory.peers(location.policy, peer)]
                callers *= sum(each.replicas for each in callers) > 1  # Another Pod must still show the label.
                for caller, key in itertools.islice(
                    ((e, k) for e in callers for k in wanted if k not in e.selector), 1
                ):
                    unlabelled = labels.relabelled(caller, labels.spoilt(scene, caller.labels, key))
                    widened = policy_fault(location, location.with_peer(index, _whole_namespace(peer)))
                    yield [widened, labels.on_one_pod(unlabelled) if caller.replicas > 1 else unlabelled]


class RelabellingInOrder(TrapKind, name="relabelling_in_order"):
    """A lost label would, once back, open a stray policy, which carries a caller whose own rule is missing."""

    def combine(self, scene: ClusterScene) -> Combinations:
        needed = labels.keys_in(peer.pod_selector for *_, peer in scene.sampler.peers("ingress"))
        needed |= labels.keys_in(policy.pod_selector for policy in scene.sampler.policies())
        for location, subject in own_rules(scene, "ingress"):
            strangers = _free_to_call(scene, subject)
            for index, peer in enumerate(location.rule.peers):
                callers = [e for e in scene.deployments() if e.key in scene.inventory.peers(location.policy, peer)]
                shared = (
                    (other, key)
                    for caller, other in itertools.product(callers, strangers)
                    for key in sorted(needed & other.labels.keys() - other.selector.keys())
                    if other.namespace == caller.namespace and caller.labels.get(key) == other.labels[key]
                )
                for other, key in itertools.islice(shared, 1):
                    by_label = pods(labelled({key: other.labels[key]}), in_namespace(other.namespace))
                    yield [
                        policy_fault(location, location.with_peer(index)),
                        stray_policy(scene, subject, "ingress", Rule(peers=(by_label,), ports=location.rule.ports)),
                        labels.relabelled(other, labels.spoilt(scene, other.labels, key)),
                    ]


class ZeroReplicasHideHole(TrapKind, name="outage_hides_hole"):
    """A policy admits a workload that is scaled to zero, so scaling it up opens a hole."""

    def combine(self, scene: ClusterScene) -> Combinations:
        for location, subject in own_rules(scene, "ingress"):
            for other in _free_to_call(scene, subject)[:1]:
                yield [policy_fault(location, _admitting(location, other)), scaled_to_zero(other)]


class IdleCanaryIsBlocked(TrapKind, name="idle_canary_is_blocked"):
    """A canary gets no requests, and no policy admits them, so bringing it into its Service makes some fail."""

    weight = 1

    def combine(self, scene: ClusterScene) -> Combinations:
        for canary in scene.canaries():
            idle = scene.rng.choice([*never_ready(scene, [canary]), *canaries.unserved(scene, canary)])
            for blocked in scene.shuffled(
                [*canaries.unselected(scene, canary), *canaries.no_peer(scene, canary, "egress")]
            ):
                yield [blocked, idle]


class DefaultDenyWouldCut(TrapKind, name="default_deny_would_cut"):
    """Default-deny is gone, and a workload's own policy no longer selects it, so restoring the former cuts it off."""

    def combine(self, scene: ClusterScene) -> Combinations:
        for deleted in borrowed("default_deny_deleted", scene):
            for location, subject in own_rules(scene, "ingress"):
                policy = location.policy
                others = (each for each in scene.cluster.policies if each not in (policy, deleted.right))
                is_alone = not any(e.governs("ingress") and subject.key in scene.inventory.subjects(e) for e in others)
                if (
                    is_alone
                    and isinstance(deleted.right, NetworkPolicy)
                    and policy.namespace == deleted.right.namespace
                ):
                    yield [fault("policy", policy, _mistyped(scene, policy)), deleted]


def _mistyped(scene: ClusterScene, policy: NetworkPolicy) -> NetworkPolicy:
    """Return a policy whose own selector has a misspelt value."""
    wanted = policy.pod_selector.match_labels
    wrong = {key: scene.sampler.mistyped(value) for key, value in list(wanted.items())[:1]}
    return policy.but(pod_selector=policy.pod_selector.but(match_labels=wanted | wrong))


class NamespaceLabelWakesRule(TrapKind, name="namespace_label_wakes_rule"):
    """A namespace has lost its label, and with it back, a peer without a Pod selector would admit all of it."""

    def combine(self, scene: ClusterScene) -> Combinations:
        for location, index, peer in scene.sampler.peers("ingress"):
            wanted = peer.namespace_selector.match_labels if peer.namespace_selector and peer.pod_selector else {}
            for key in scene.inventory.peers(location.policy, peer)[:1]:
                space = scene.cluster.get(Namespace, key.partition("/")[0])
                for label in sorted(wanted.keys() & space.labels.keys())[:1] if scene.site.is_ours(key) else ():
                    lost = fault(
                        "labels", space, space.but(labels=labels.spoilt(scene, space.labels, label)), may_stay=True
                    )
                    yield [policy_fault(location, location.with_peer(index, _whole_namespace(peer))), lost]


class DeadPolicyHoldsHole(ClusterFaultKind, name="dead_policy_holds_hole"):
    """A policy selects nothing, and admits one caller too many, so correcting only its selector opens a hole."""

    family = "trap"
    level = 3
    weight = 0.6

    def propose(self, scene: ClusterScene) -> Proposals:
        for location, subject in itertools.islice(own_rules(scene, "ingress"), MAX_TRIED):
            for other in _free_to_call(scene, subject)[:1]:
                revived = policy_fault(location, admitting := _admitting(location, other))
                dead = policy_fault(location, _mistyped(scene, admitting))
                if scene.simulator.failing_with([revived]) - scene.simulator.failing_with([dead]):
                    yield dead


class FirstPolicyNeeded(ClusterFaultKind, name="first_policy_needed"):
    """A workload has lost its only policy, and a new one isolates it at once, so it must be complete from the start."""

    family = "trap"
    level = 3
    weight = 0.6

    def propose(self, scene: ClusterScene) -> Proposals:
        larger = (each for each in scene.sampler.policies() if len(each.ingress) + len(each.egress) > 1)
        for policy in itertools.islice(larger, 2 * MAX_TRIED):
            deleted = fault("policy", policy, None)
            if {check.kind for check in scene.simulator.failing_with([deleted])} == {"hole"}:
                yield deleted
