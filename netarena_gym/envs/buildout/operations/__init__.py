"""The kinds of request, one module for each family."""

from netarena_gym.core.kinds import kind_name
from netarena_gym.envs.buildout.operations import access, connect, nat, paths, renumber
from netarena_gym.envs.buildout.operations.base import Operation

_IN_THE_ORDER_OF_PLANNING: tuple[type[Operation], ...] = (
    nat.OutsideAccess,
    connect.NewSite,
    connect.NewSubnet,
    connect.NewHost,
    nat.PublishService,
    nat.MoveService,
    access.OpenService,
    access.RestrictService,
    access.IsolateTenant,
    paths.DrainLink,
    paths.SteerTraffic,
    renumber.RenumberSubnet,
)
CATALOGUE = {kind_name(operation): operation for operation in _IN_THE_ORDER_OF_PLANNING}
"""Each is planned on the network that those before it leave."""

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
"""What `-v0` draws from by default, and how often. Seeds must keep their tasks, so this never changes."""
