"""Faults of whole policies, which are missing, superfluous, or in force for the wrong direction."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.apps.parts import EXTRA_POLICY_WORDS, labelled, network_policy, pods
from netarena_gym.envs.k8s.faults.base import AppSampler, FaultKind
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, EVERYTHING, Peer, Rule, default_types
from netarena_gym.envs.k8s.task import ObjectEdit


class MissingPolicyTypes(FaultKind, name="missing_policy_types"):
    """`policyTypes` was left to its default, or lacks `Egress`."""

    family = "policies"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        for policy in sampler.policies():
            for types in dict.fromkeys([default_types(has_egress_rules=bool(policy.egress)), ("Ingress",)]):
                if types != policy.policy_types:
                    yield ObjectEdit(right=policy, wrong=policy.but(policy_types=types))


class StrayAllowAll(FaultKind, name="stray_allow_all"):
    """A forgotten policy opens a workload to everyone, or everything to it."""

    family = "policies"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield, for each isolated workload, a new policy that opens one of its directions on every port."""
        taken = {policy.key for policy in sampler.app.policies}
        for workload in sampler.workloads():
            if not workload.labels:
                continue
            direction = sampler.rng.choice([*DIRECTIONS, DIRECTIONS[0]])
            peers = sampler.rng.choice([(), (), (pods(EVERYTHING),), (Peer(namespace_selector=EVERYTHING),)])
            name = f"{workload.name}-{sampler.rng.choice(EXTRA_POLICY_WORDS)}"
            rules: dict[str, tuple[Rule, ...]] = {direction: (Rule(peers=peers),)}
            stray = network_policy(workload.namespace, name, labelled(sampler.identity(workload)), **rules)
            governing = (policy for policy in sampler.app.policies if policy.governs(direction))
            if stray.key not in taken and any(workload.key in sampler.inventory.subjects(p) for p in governing):
                yield ObjectEdit(right=None, wrong=stray)


class AllowPolicyDeleted(FaultKind, name="allow_policy_deleted"):
    """A policy that allowed some traffic has been deleted."""

    family = "policies"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        return (
            ObjectEdit(right=policy, wrong=None) for policy in sampler.policies() if policy.ingress or policy.egress
        )


class DefaultDenyDeleted(FaultKind, name="default_deny_deleted"):
    """The namespace's default-deny policy has been deleted."""

    family = "policies"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        for policy in sampler.policies():
            if policy.pod_selector == EVERYTHING and not (policy.ingress or policy.egress):
                yield ObjectEdit(right=policy, wrong=None)
