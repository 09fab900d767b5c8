"""The base class of the kinds of request, which says how each is sampled, worded, graded and solved."""

import inspect
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import Field

from netarena_gym.core.catalog import Catalog
from netarena_gym.core.task import TaskData
from netarena_gym.envs.capacity.answers import Answer
from netarena_gym.envs.capacity.fabric import Fabric, FabricChange
from netarena_gym.envs.capacity.sampler import Sampler

CATALOG: Catalog["Operation"] = Catalog()
"""The kinds of request, by name: every subclass of `Operation` that gives `kind` a value of its own."""


class FabricStates(NamedTuple):
    """The three states of a fabric that grading compares."""

    start: Fabric
    """The fabric as the task begins."""
    staged: Fabric
    """The fabric after the changes that the request spells out, and before any that it leaves to the agent."""
    now: Fabric
    """The fabric as the agent has left it."""


class Operation(TaskData):
    """One part of a request: a change, a question or a plan. Each subclass that sets `kind` is a kind of request.

    Its fields hold node names, MALT entity kinds such as `EK_PORT`, numbers and flags.
    """

    family: ClassVar[str]
    """The kind's group. Level 1 is one "change" or "question", level 2 chains them, and all others are level 3."""
    phrasings: ClassVar[tuple[str, ...]]
    """Templates of the request's wording, which `slots()` fills in. Stored tasks refer to them by position."""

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
        """Return a random operation of this kind, or None if this draw makes no good one and must be repeated."""

    @abstractmethod
    def slots(self) -> dict[str, str]:
        """Return the text for each placeholder in `phrasings`."""

    def wording(self) -> str:
        """Return the operation in words, as the brief states it."""
        return self.phrasings[self.phrasing % len(self.phrasings)].format(**self.slots())

    def named(self) -> list[str]:
        """Return every string in its fields, which includes each node that it names."""
        return list(dict.fromkeys(_strings(self.model_dump(exclude={"kind"}).values())))

    # Grading. A kind overrides what it needs.

    def apply(self, fabric: Fabric) -> None:
        """Make the changes that the request spells out."""

    def answer(self, fabric: Fabric) -> Answer | None:
        """Return the right answer, or None if the operation asks no question.

        `fabric` already has the changes that the request spells out.
        """
        return None

    def unrequested(self, changes: list[FabricChange], states: FabricStates) -> list[FabricChange]:
        """Return `changes` without those that this operation leaves to the agent's choice."""
        return changes

    def is_met(self, states: FabricStates) -> bool:
        """Return whether the agent's changes, none of them unrequested, meet the constraints and the optimum."""
        return True

    def violations(self, states: FabricStates) -> Iterator[str]:
        """Yield a sentence for each breach of a safety rule that this operation's wording adds."""
        yield from ()

    # Solving. The code may call the helpers in `oracle.py`.

    def inspection(self) -> str:
        """Return code that prints what an engineer would check first, beyond the nodes that the request names."""
        return ""

    @abstractmethod
    def code(self) -> str:
        """Return code that does the work. If there is a question, the code ends by submitting the answer."""


def _strings(values: Any) -> Iterator[str]:
    """Yield the strings among `values`, and those in any tuples among them."""
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, tuple):
            yield from _strings(value)
