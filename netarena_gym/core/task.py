"""The base classes of tasks, and the rule that assigns a task to the training or the test split."""

import functools
import hashlib
import json
import operator
from abc import abstractmethod
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from netarena_gym.core.format_1 import DEFAULTS_WRITTEN

Split = Literal["train", "test"]
LEVELS = (1, 2, 3)
_ONE_TEST_TASK_IN = 5


def split_of(structure: object) -> Split:
    """Return the split of a task with this structure. A hash puts one structure in five into the test split."""
    digest = hashlib.sha256(json.dumps(structure, sort_keys=True).encode()).digest()
    return "test" if int.from_bytes(digest[:8]) % _ONE_TEST_TASK_IN == 0 else "train"


class Frozen(BaseModel):
    """Immutable data that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class TaskData(Frozen):
    """The base of a task and of all that it holds.

    A field that was added after format version 1 is left out of the JSON while it has its default. So a new field
    changes no existing task's JSON, nor the ID that is its digest. A default must therefore never change.
    """

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        always_written = {name for base in cls.__mro__ for name in DEFAULTS_WRITTEN.get(base.__name__, "").split()}
        later = [field for name, field in cls.model_fields.items() if name not in always_written | {"type"}]
        for field in (later := [field for field in later if not field.is_required()]):
            field.exclude_if = functools.partial(operator.eq, field.get_default(call_default_factory=True))
        if later:
            cls.model_rebuild(force=True)


class Task(TaskData):
    """One task, with all that is needed to replay it. Each environment's subclass adds its network and its faults."""

    format_version: Literal[1] = 1
    level: int = Field(ge=LEVELS[0], le=LEVELS[-1])
    kinds: tuple[str, ...]

    @property
    def id(self) -> str:
        """The task's ID: a digest of the whole task, which reveals nothing of it."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @property
    def split(self) -> Split:
        """The task's split. Its structure alone decides, so a renamed copy of a test task is never a training task."""
        return split_of(self.structure())

    @abstractmethod
    def structure(self) -> object:
        """Return the task as JSON data with no name, address or ordering that a renaming would change."""
