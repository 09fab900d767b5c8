"""Faults on a Linux network, as static and dynamic routing share them: a kind of fault, and the edit that it makes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from enum import Enum, auto
from typing import Generic, TypeVar

from netarena_gym.core.catalog import Kind
from netarena_gym.core.task import TaskData
from netarena_gym.netmodel.topology import Name

ItemT = TypeVar("ItemT")
SiteT = TypeVar("SiteT")


class Stage(Enum):
    """How far the repair of one fault has come."""

    PRESENT = auto()
    TAKEN_OUT = auto()
    """The faulty settings are gone, and the right ones are not back yet."""
    REPAIRED = auto()


class Edit(TaskData, Generic[ItemT]):
    """One injected fault: the items that it adds to one node's healthy configuration, and those that it removes."""

    kind: str
    node: Name
    added: tuple[ItemT, ...]
    removed: tuple[ItemT, ...]

    def applied_to(self, healthy: Iterable[ItemT], stage: Stage) -> tuple[ItemT, ...]:
        """Return the node's items when this fault's repair has come as far as `stage`."""
        kept = tuple(item for item in healthy if stage is Stage.REPAIRED or item not in self.removed)
        return kept + self.added if stage is Stage.PRESENT else kept


class BaseFault(Kind, ABC, Generic[SiteT]):
    """A kind of fault, whose docstring sums it up.

    A kind only says how to break things: the items that it adds and removes know how they are shown and undone.
    """

    family = "custom"

    @abstractmethod
    def inject(self, site: SiteT) -> None:
        """Change one node of a healthy network. The generator keeps the change only if a check then fails."""
