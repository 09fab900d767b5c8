"""Quotas and other limits on what an agent may write, so that it cannot fill the server or stall the grader."""

from collections.abc import Sequence

from pydantic import ValidationError

from netarena_gym.envs.k8s.cluster.policy_tenant import WRITABLE, ClusterState
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.model.application import Service, Writable
from netarena_gym.envs.k8s.model.outside import named_ranges
from netarena_gym.envs.k8s.model.policy import NetworkPolicy, Rule

_HEADROOM = {"objects": 150, "pairs of a peer and a port": 1000, "address ranges": 48}
MAX_OBJECT_BYTES = 256 * 1024


def _usage(objects: Sequence[Writable]) -> dict[str, int]:
    """Return how much of each quota in `_HEADROOM` these objects use."""
    policies = [each for each in objects if isinstance(each, NetworkPolicy)]
    entries = sum(len(each.ports) for each in objects if isinstance(each, Service))
    entries += sum(_entries(rule) for policy in policies for rule in (*policy.ingress, *policy.egress))
    return dict(zip(_HEADROOM, (len(objects), entries, len(named_ranges(policies))), strict=True))


def _entries(rule: Rule) -> int:
    """Return the number of pairs of a peer and a port in a rule. Each `except` range counts as a peer."""
    excepted = sum(len(peer.ip_block.excepted) for peer in rule.peers if peer.ip_block)
    return max(1, len(rule.peers) + excepted) * max(1, len(rule.ports))


class Admission:
    """Checks the agent's writes against quotas: twice what the application uses at the start, plus `_HEADROOM`.

    Args:
        at_start: The policies and Services at the start of the episode.
    """

    def __init__(self, at_start: ClusterState) -> None:
        """Set the quota, which leaves room to write the whole application a second time."""
        usage = _usage([*at_start.policies, *at_start.services])
        self._quota = {what: 2 * used + _HEADROOM[what] for what, used in usage.items()}

    def refusal_reason(self, resource: str, namespace: str, result: Json, present: ClusterState) -> str | None:
        """Return why a write may not be stored, or None if it may. `result` is the object as the write leaves it."""
        spec = result.get("spec", {})
        if spec.get("type") in ("NodePort", "LoadBalancer") or spec.get("externalIPs"):
            return "this cluster has no nodes or load balancers, so a Service cannot be exposed outside it"
        try:
            new = WRITABLE[resource].read(namespace, result["metadata"]["name"], spec)
        except ValidationError as error:
            return error.errors()[0]["msg"].removeprefix("Value error, ")
        objects: list[Writable] = [*present.policies, *present.services]
        others = [each for each in objects if each.reference != new.reference]
        for what, used in _usage([*others, new]).items():
            if used > self._quota[what]:
                return f"exceeded quota: at most {self._quota[what]} {what}"
        return None
