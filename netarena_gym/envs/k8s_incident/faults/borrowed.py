"""The kinds of `K8sPolicy-v0`, which break one policy or one Service, as kinds of incident."""

import types
from collections.abc import Iterator

from netarena_gym.envs.k8s import faults as policy_kinds
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, fault
from netarena_gym.envs.k8s_incident.task import ClusterFault

_AT_LEVEL_1 = (
    *("ingress_peer_removed", "wrong_port", "wrong_protocol", "selector_matches_nothing", "egress_forgets_dns"),
    *("stray_allow_all", "wrong_service_selector", "wrong_target_port"),
    *("ingress_peer_added", "service_port_in_policy", "wrong_named_port", "allow_policy_deleted", "wrong_egress"),
)
_WEIGHT_OF_A_POLICY_FAULT = 0.4  # Rewriting a workload's policies from the documents repairs it, with no diagnosis.
_WEIGHTS = {"wrong_port": 1, "wrong_protocol": 1, "wrong_namespace_selector": 2}


def borrowed(name: str, scene: ClusterScene) -> Iterator[ClusterFault]:
    """Yield the faults that a kind of `K8sPolicy-v0` proposes."""
    for edit in policy_kinds.CATALOG[name]().propose(scene.sampler):
        is_policy = isinstance(edit.target, NetworkPolicy)
        yield fault("policy" if is_policy else "service", edit.right, edit.wrong, may_stay=not is_policy)  # type: ignore[arg-type]


def _lend(name: str) -> None:
    """Register one of that environment's kinds here, under the same name."""
    lender = policy_kinds.CATALOG[name]
    members = {
        "__doc__": lender.__doc__,
        "__module__": __name__,
        "family": "service" if lender.family == "services" else "policy",
        "level": 1 if name in _AT_LEVEL_1 else 2,
        "weight": _WEIGHTS.get(name, 1 if lender.family == "services" else _WEIGHT_OF_A_POLICY_FAULT),
        "propose": lambda _, scene: borrowed(name, scene),
    }
    types.new_class(lender.__name__, (ClusterFaultKind,), {"name": name}, lambda body: body.update(members))


for _name in policy_kinds.V0_KINDS:
    _lend(_name)
