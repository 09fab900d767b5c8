"""The options that size a generated network."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from netarena_gym.core.options import Count, Options

MOST_NODES = 250
MOST_ROUTERS = 50  # A chain of them must fit within a packet's 64 hops.
FEWEST_SUBNETS = 2


class SizeOptions(Options):
    """A size that is left out is drawn for each task."""

    most_nodes: ClassVar[int] = MOST_NODES

    routers: Count | None = Field(default=None, ge=1, le=MOST_ROUTERS)
    subnets: Count | None = Field(default=None, ge=FEWEST_SUBNETS)
    """Subnets with hosts. The cables between routers come on top."""
    hosts_per_subnet: Count | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        nodes = (self.routers or 1) + (self.subnets or FEWEST_SUBNETS) * (self.hosts_per_subnet or 1)
        if nodes > self.most_nodes:
            raise ValueError(f"routers + subnets * hosts_per_subnet is {nodes} nodes; the most is {self.most_nodes}")
        if self.routers == 1 and self.level == (3,):
            raise ValueError("level=3 needs two or more routers; choose level 1 or 2, or routers of 2 or more")
        return self
