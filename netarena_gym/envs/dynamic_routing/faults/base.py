"""What a fault kind is. Defining a subclass adds the kind to the catalogue."""

from abc import ABC, abstractmethod
from typing import ClassVar

from netarena_gym.core.kinds import kind_name
from netarena_gym.envs.dynamic_routing.injector import Injector

CATALOGUE: dict[str, type["Fault"]] = {}


class Fault(ABC):
    """The class's name, in snake case, names the kind, and its docstring sums it up.

    A kind only says how to break things: the statements that it adds and removes know how they are undone.
    """

    family: ClassVar[str] = "custom"

    def __init_subclass__(cls) -> None:
        CATALOGUE[kind_name(cls)] = cls

    @abstractmethod
    def inject(self, injector: Injector) -> None:
        """Change one router. The generator checks that an intent is then unmet."""
