"""What a kind of request defines: how it is sampled, worded, graded and solved."""

import inspect
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import Field

from netarena_gym.core.catalog import Catalog
from netarena_gym.core.task import TaskData
from netarena_gym.envs.capacity.answers import Answer
from netarena_gym.envs.capacity.fabric import Change, Fabric
from netarena_gym.envs.capacity.sampler import Sampler

CATALOG: Catalog["Operation"] = Catalog()
"""Every subclass that gives `kind` a value of its own."""


class Scene(NamedTuple):
    """The fabrics that grading compares."""

    start: Fabric
    staged: Fabric
    """After the changes that the request spells out, and before any that it leaves to the agent."""
    now: Fabric


class Operation(TaskData):
    """One sentence or paragraph of a request. Fields hold node names, `EK_` kinds, numbers and flags."""

    family: ClassVar[str]
    """Level 1 is one "change" or "question", and level 2 chains them. Every other family is level 3."""
    phrasings: ClassVar[tuple[str, ...]]
    """Templates for `slots()`. Published tasks refer to them by position."""

    kind: str = ""
    phrasing: int = Field(default=0, ge=0)

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        if "kind" in inspect.get_annotations(cls):
            CATALOG.add(cls.model_fields["kind"].default, cls)

    @classmethod
    @abstractmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """None if this draw makes no good request; the caller draws again."""

    @abstractmethod
    def slots(self) -> dict[str, str]: ...

    def wording(self) -> str:
        return self.phrasings[self.phrasing % len(self.phrasings)].format(**self.slots())

    def named(self) -> list[str]:
        """Every string in its fields, which includes each node that it names."""
        return list(dict.fromkeys(_strings(self.model_dump(exclude={"kind"}).values())))

    # Grading. A kind overrides what it needs.

    def apply(self, fabric: Fabric) -> None:
        """Make the changes that the request spells out."""

    def answer(self, fabric: Fabric) -> Answer | None:
        """What it asks for, given the staged fabric."""
        return None

    def strays(self, changes: list[Change], scene: Scene) -> list[Change]:
        """Those of `changes` that are not the agent's to choose."""
        return changes

    def is_met(self, scene: Scene) -> bool:
        """Whether the changes that the agent chose, none of them stray, meet the constraints and the optimum."""
        return True

    def dangers(self, scene: Scene) -> Iterator[str]:
        """Breaches of a safety rule that its wording adds."""
        yield from ()

    # Solving. The code may call the helpers in `oracle.py`.

    def inspection(self) -> str:
        """Code that prints what an engineer would check first, beyond the nodes that the request names."""
        return ""

    @abstractmethod
    def code(self) -> str:
        """Code that does the work. If there is a question, it ends by submitting the answer."""


def _strings(values: Any) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, tuple):
            yield from _strings(value)
