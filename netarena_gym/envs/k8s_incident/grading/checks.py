"""The checks of a Kubernetes incident."""

from dataclasses import dataclass

from netarena_gym.core.checks import Check

ACCESS_KINDS = ("blocked", "hole")
"""The kinds of check that policies and labels alone decide. The others need traffic."""


@dataclass(frozen=True)
class ClusterCheck(Check):
    """A check on Deployments, Services, external hosts or outside ranges, which `nodes` names by their keys."""

    port: int = 0
    """For access, the destination's TCP or UDP port. It is 0 for all the ports on which nothing listens."""
    variable: str = ""
    """For a call, the variable that holds its address."""
