"""The options that size a generated network."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from netarena_gym.core.options import Count, Options

MAX_NODES = 250
MAX_ROUTERS = 50  # A chain of them must fit within a packet's 64 hops.
MIN_SUBNETS = 2


class SizeOptions(Options):
    """The options of the environments with static routes. A size that is left out is sampled for each task."""

    max_nodes: ClassVar[int] = MAX_NODES

    routers: Count | None = Field(default=None, ge=1, le=MAX_ROUTERS)
    subnets: Count | None = Field(default=None, ge=MIN_SUBNETS)
    """Subnets with hosts. The cables between routers come on top."""
    hosts_per_subnet: Count | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        """Refuse sizes that add up to too many nodes, and level 3 alone on a single router."""
        nodes = (self.routers or 1) + (self.subnets or MIN_SUBNETS) * (self.hosts_per_subnet or 1)
        if nodes > self.max_nodes:
            raise ValueError(f"routers + subnets * hosts_per_subnet is {nodes} nodes; the most is {self.max_nodes}")
        if self.routers == 1 and self.level == (3,):
            raise ValueError("level=3 needs two or more routers; choose level 1 or 2, or routers of 2 or more")
        return self
