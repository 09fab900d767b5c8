"""What this cluster does not admit, though Kubernetes would. No agent may fill the server or stall the grader."""

from collections.abc import Sequence

from pydantic import ValidationError

from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.cluster.tenant import WRITABLE
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.model.outside import named_ranges
from netarena_gym.envs.k8s.model.policy import Policy, Rule

_HEADROOM = {"objects": 150, "pairs of a peer and a port": 1000, "address ranges": 48}
MAX_OBJECT_BYTES = 256 * 1024


def _usage(objects: Sequence[Policy | Service]) -> dict[str, int]:
    policies = [each for each in objects if isinstance(each, Policy)]
    entries = sum(len(each.ports) for each in objects if isinstance(each, Service))
    entries += sum(_entries(rule) for policy in policies for rule in (*policy.ingress, *policy.egress))
    return dict(zip(_HEADROOM, (len(objects), entries, len(named_ranges(policies))), strict=True))


def _entries(rule: Rule) -> int:
    excepted = sum(len(peer.ip_block.excepted) for peer in rule.peers if peer.ip_block)
    return max(1, len(rule.peers) + excepted) * max(1, len(rule.ports))


class Admission:
    def __init__(self, at_start: Sequence[Policy | Service]) -> None:
        """There is room to write the whole application once more, and then some."""
        self._quota = {what: 2 * used + _HEADROOM[what] for what, used in _usage(at_start).items()}

    def objection(self, resource: str, namespace: str, result: Json, present: Sequence[Policy | Service]) -> str | None:
        """Why the object that a write would `result` in may not be stored."""
        spec = result.get("spec", {})
        if spec.get("type") in ("NodePort", "LoadBalancer") or spec.get("externalIPs"):
            return "this cluster has no nodes or load balancers, so a Service cannot be exposed outside it"
        try:
            new = WRITABLE[resource].read(namespace, result["metadata"]["name"], spec)
        except ValidationError as error:
            return error.errors()[0]["msg"].removeprefix("Value error, ")
        others = [
            each for each in present if (type(each), each.name, each.namespace) != (type(new), new.name, namespace)
        ]
        for what, used in _usage([*others, new]).items():
            if used > self._quota[what]:
                return f"exceeded quota: at most {self._quota[what]} {what}"
        return None
