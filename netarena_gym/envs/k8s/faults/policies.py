"""Whole policies that are missing, too many, or in force for the wrong direction."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.apps.parts import EXTRA_POLICY_WORDS, labelled, pods
from netarena_gym.envs.k8s.faults.base import FaultKind, Scene
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, EVERYTHING, Peer, Policy, Rule, default_types
from netarena_gym.envs.k8s.task import Fault


class MissingPolicyTypes(FaultKind, name="missing_policy_types"):
    """`policyTypes` was left to its default, or lacks `Egress`."""

    family = "policies"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for policy in scene.policies():
            for types in dict.fromkeys([default_types(has_egress_rules=bool(policy.egress)), ("Ingress",)]):
                if types != policy.policy_types:
                    yield Fault(right=policy, wrong=policy.but(policy_types=types))


class StrayAllowAll(FaultKind, name="stray_allow_all"):
    """A forgotten policy opens a workload to everyone, or everything to it."""

    family = "policies"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        taken = {policy.key for policy in scene.app.policies}
        for workload in scene.workloads():
            if not workload.labels:
                continue
            direction = scene.rng.choice([*DIRECTIONS, DIRECTIONS[0]])
            peers = scene.rng.choice([(), (), (pods(EVERYTHING),), (Peer(namespace_selector=EVERYTHING),)])
            stray = Policy.model_validate(
                {
                    "namespace": workload.namespace,
                    "name": f"{workload.name}-{scene.rng.choice(EXTRA_POLICY_WORDS)}",
                    "pod_selector": labelled(scene.identity(workload)),
                    "policy_types": [direction.capitalize()],
                    direction: [Rule(peers=peers)],
                }
            )
            isolated = any(
                p.governs(direction) and workload.key in scene.inventory.subjects(p) for p in scene.app.policies
            )
            if isolated and stray.key not in taken:
                yield Fault(right=None, wrong=stray)


class AllowPolicyDeleted(FaultKind, name="allow_policy_deleted"):
    """A policy that allowed some traffic has been deleted."""

    family = "policies"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        return (Fault(right=policy, wrong=None) for policy in scene.policies() if policy.ingress or policy.egress)


class DefaultDenyDeleted(FaultKind, name="default_deny_deleted"):
    """The namespace's default-deny policy has been deleted."""

    family = "policies"

    def propose(self, scene: Scene) -> Iterator[Fault]:
        for policy in scene.policies():
            if policy.pod_selector == EVERYTHING and not (policy.ingress or policy.egress):
                yield Fault(right=policy, wrong=None)
