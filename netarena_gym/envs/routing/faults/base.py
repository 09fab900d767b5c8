"""What a fault kind is. Defining a subclass adds the kind to the catalogue."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from netarena_gym.envs.routing.site import Site
from netarena_gym.routed.intents import Intent

Traffic = Callable[[Intent], bool]

CATALOGUE: dict[str, "Fault"] = {}


def pings(intent: Intent) -> bool:
    return intent.allowed and intent.protocol == "icmp"


def services(intent: Intent) -> bool:
    return intent.allowed and intent.protocol != "icmp"


def blocked(intent: Intent) -> bool:
    return not intent.allowed


def outbound(intent: Intent) -> bool:
    return intent.masqueraded_as is not None


def published(intent: Intent) -> bool:
    return intent.allowed and intent.published_address is not None


class Fault(ABC):
    """The class's name, in snake case, names the kind, and its docstring sums it up.

    A kind only says how to break things: the settings that it adds and removes know how they are shown and undone.
    """

    family: ClassVar[str]
    traffic: ClassVar[Traffic] = pings
    """Which flows it is injected along."""

    def __init_subclass__(cls) -> None:
        if not inspect.isabstract(cls):
            CATALOGUE[re.sub("(?<!^)(?=[A-Z])", "_", cls.__name__).lower()] = cls()

    @abstractmethod
    def inject(self, site: Site) -> None:
        """Change one spot of `site` so that its flow no longer holds. The generator checks that it does not."""
