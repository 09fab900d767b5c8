"""The kinds of fault. Importing a module registers the kinds in it."""

from netarena_gym.envs.k8s.faults import paper, policies, ports, selectors, services
from netarena_gym.envs.k8s.faults.base import CATALOG, AppSampler, FaultKind

__all__ = ["CATALOG", "V0_KINDS", "AppSampler", "FaultKind", "paper", "policies", "ports", "selectors", "services"]

V0_KINDS = (
    *("ingress_peer_removed", "ingress_peer_added", "wrong_port", "wrong_protocol", "wrong_egress"),
    *("egress_forgets_dns", "service_port_in_policy", "wrong_named_port", "wrong_end_port"),
    *("and_turned_or", "selector_matches_nothing", "in_for_not_in"),
    *("wrong_namespace_selector", "wrong_ip_block_except"),
    *("missing_policy_types", "stray_allow_all", "allow_policy_deleted", "default_deny_deleted"),
    *("wrong_service_selector", "wrong_target_port"),
)
"""What `K8sPolicy-v0` draws from by default. Seeds must keep their tasks, so this never changes."""
