"""The options that dynamic routing adds to those of every environment."""

from typing import Self

from pydantic import Field, model_validator

from netarena_gym.core.options import Count, Options
from netarena_gym.envs.linux.topologies.links import MIN_ROUTERS, TopologyOption, count_routers

MAX_GENERATED_ROUTERS = 30


class DynamicRoutingOptions(Options):
    """The size of the network, or a topology of the user's own."""

    routers: Count | None = Field(default=None, ge=MIN_ROUTERS, le=MAX_GENERATED_ROUTERS)
    """The number of routers. By default it is sampled, and grows with the level."""
    topology: TopologyOption = None
    """Your own routers and links: a GraphML, GML or containerlab file, or a networkx graph."""

    @property
    def is_large(self) -> bool:
        """Whether the topology has more routers than a generated network can have."""
        return isinstance(self.topology, tuple) and count_routers(self.topology) > MAX_GENERATED_ROUTERS

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        """Refuse `routers` together with `topology`."""
        if self.routers and self.topology:
            raise ValueError("the option topology cannot be given with routers: its nodes are the routers")
        return self
