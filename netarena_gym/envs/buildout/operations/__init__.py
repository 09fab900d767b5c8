"""The kinds of request, one module for each family."""

from netarena_gym.envs.buildout.operations import access, connect, nat, paths, renumber  # noqa: F401
from netarena_gym.envs.buildout.operations.base import CATALOG

__all__ = ["CATALOG", "V0_KINDS"]

V0_KINDS = {
    "outside_access": 2,
    "new_site": 2,
    "new_subnet": 2,
    "new_host": 1,
    "publish_service": 2,
    "move_service": 2,
    "open_service": 2,
    "restrict_service": 2,
    "isolate_tenant": 2,
    "drain_link": 2,
    "steer_traffic": 2,
    "renumber_subnet": 2,
}
"""The kinds that `-v0` samples by default, with their weights. Seeds must keep their tasks, so this never changes."""

CATALOG.list_first(V0_KINDS)  # The order of planning: each is planned on the network that those before it leave.
