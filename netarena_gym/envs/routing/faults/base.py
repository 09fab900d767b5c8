"""What a fault kind is. Defining a subclass adds the kind to the catalogue."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from netarena_gym.core.kinds import kind_name
from netarena_gym.core.options import unknown_name
from netarena_gym.envs.linux.intents import Intent
from netarena_gym.envs.routing.site import Site

CATALOGUE: dict[str, type["Fault"]] = {}
"""Abstract classes too: one that comes from another process is abstract while it is being unpickled."""

TRAFFIC: dict[str, Callable[[Intent], bool]] = {
    "pings": lambda intent: intent.allowed and intent.protocol == "icmp",
    "services": lambda intent: intent.allowed and intent.protocol != "icmp",
    "blocked": lambda intent: not intent.allowed,
    "outbound": lambda intent: intent.masqueraded_as is not None,
    "published": lambda intent: intent.allowed and intent.published_address is not None,
}


class Fault(ABC):
    """A kind of routing fault. The class's name, in snake case, names the kind, and its docstring sums it up.

    A kind only says how to break things: the settings that it adds and removes know how they are shown and undone.
    """

    family: ClassVar[str] = "custom"
    traffic: ClassVar[str] = "pings"
    """Which flows it is injected along: `pings`, `services`, `blocked`, `outbound` or `published`."""

    def __init_subclass__(cls) -> None:
        name = kind_name(cls)
        if name in CATALOGUE and CATALOGUE[name].__module__.startswith(f"{__package__}."):
            raise ValueError(f"there is a built-in kind called {name!r}; give the class {cls.__name__} another name")
        if cls.traffic not in TRAFFIC:
            raise unknown_name(f"{cls.__name__}.traffic", cls.traffic, TRAFFIC)
        CATALOGUE[name] = cls

    @abstractmethod
    def inject(self, site: Site) -> None:
        """Change one spot of `site` so that its flow no longer holds. The generator checks that it does not."""
