"""The kinds of request. Importing a module that defines one registers it."""

from netarena_gym.envs.capacity.operations import changes, failures, growth, questions, reshaping
from netarena_gym.envs.capacity.operations.base import CATALOG, FabricStates, Operation

__all__ = [
    "CATALOG",
    "V0_KINDS",
    "FabricStates",
    "Operation",
    "changes",
    "failures",
    "growth",
    "questions",
    "reshaping",
]

V0_KINDS = (
    *("add", "remove", "update", "count", "list", "rank"),
    *("upgrade", "rack_failure", "worst_failure", "provision", "top_up", "decommission", "prune", "rebalance"),
)
"""The kinds that are drawn by default. The list is fixed, so that a seed keeps its task when kinds are added."""

CATALOG.list_first(V0_KINDS)
