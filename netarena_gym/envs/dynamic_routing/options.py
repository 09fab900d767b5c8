"""The options that dynamic routing adds to those of every environment."""

from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from netarena_gym.core.options import Count, Options
from netarena_gym.envs.dynamic_routing.graphs import Links, read_links

MIN_ROUTERS, MAX_ROUTERS, MAX_LINKS = 3, 30, 120


class DynamicRoutingOptions(Options):
    """The size of the network, or a topology of the user's own."""

    routers: Count | None = Field(default=None, ge=MIN_ROUTERS, le=MAX_ROUTERS)
    """The number of routers. By default it is sampled, and grows with the level."""
    topology: Links | Path | None = None
    """Your own routers and links: a GraphML or GML file, or a networkx graph. It is kept as its links."""

    @field_validator("topology", mode="before")
    @classmethod
    def _read(cls, value: object) -> Links | None:
        """Read the option `topology` into its links, and refuse a network that is too small or too large."""
        if value is None:
            return None
        links = read_links(value)
        routers = 1 + max(map(max, links))
        if not MIN_ROUTERS <= routers <= MAX_ROUTERS or len(links) > MAX_LINKS:
            raise ValueError(
                f"it has {routers} routers and {len(links)} links; "
                f"a network has {MIN_ROUTERS} to {MAX_ROUTERS} routers, and at most {MAX_LINKS} links"
            )
        return links

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        """Refuse `routers` together with `topology`."""
        if self.routers and self.topology:
            raise ValueError("the option topology cannot be given with routers: its nodes are the routers")
        return self
