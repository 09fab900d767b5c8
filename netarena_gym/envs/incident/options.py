"""The options of network incidents."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from netarena_gym.core.options import Count, Options
from netarena_gym.envs.incident.site.layout import Shape
from netarena_gym.envs.incident.task import MIN_NODES
from netarena_gym.envs.linux.topologies.links import TopologyOption

MAX_GENERATED_NODES = 80


class IncidentOptions(Options):
    """The common options, with the sort of site and its size. What is left out is sampled for each task."""

    strict: bool = Field(default=True, strict=True)
    site: Shape | None = None
    nodes: Count | None = Field(default=None, ge=MIN_NODES, le=MAX_GENERATED_NODES)
    topology: TopologyOption = None
    """Your own routers and links, as the headquarters' network: a GraphML, GML or containerlab file, or a graph."""

    @field_validator("strict")
    @classmethod
    def _always_strict(cls, _: bool) -> bool:
        """Accept the common option, which changes nothing here: an incident is always graded strictly."""
        return True

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        """Refuse `nodes` together with `topology`."""
        if self.nodes and self.topology:
            raise ValueError("the option topology cannot be given with nodes: the site's size follows from it")
        return self
