"""A task: frozen data that is enough by itself to replay an episode."""

import hashlib
import json
from abc import abstractmethod
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Split = Literal["train", "test"]
LEVELS = (1, 2, 3)
_ONE_TEST_TASK_IN = 5


def split_of(structure: object) -> Split:
    digest = hashlib.sha256(json.dumps(structure, sort_keys=True).encode()).digest()
    return "test" if int.from_bytes(digest[:8]) % _ONE_TEST_TASK_IN == 0 else "train"


class Frozen(BaseModel):
    """Immutable data that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Task(Frozen):
    """What all tasks have. Each environment's subclass adds its network, its faults or its request."""

    format_version: Literal[1] = 1
    level: int = Field(ge=LEVELS[0], le=LEVELS[-1])
    kinds: tuple[str, ...]

    @property
    def id(self) -> str:
        """A digest of the whole task, which reveals nothing of it."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @property
    def split(self) -> Split:
        """Decided by structure alone, so a renamed copy of a test task is never a training task."""
        return split_of(self.structure())

    @abstractmethod
    def structure(self) -> object:
        """The task as JSON data with no name, address or ordering that a renaming would change."""
