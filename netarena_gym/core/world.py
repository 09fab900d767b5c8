"""The interface between the Gymnasium loop and whatever really runs the commands."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from netarena_gym.core.checks import Verdict
from netarena_gym.core.task import Task

TaskT = TypeVar("TaskT", bound=Task)


@dataclass(frozen=True)
class Command:
    """One command of an action, with the node that it runs on if the environment has nodes."""

    text: str
    node: str | None = None
    cost: int = 1
    """How many commands it is as written: 2 for `a; b`."""

    def __str__(self) -> str:
        return self.text if self.node is None else f"{self.node}: {self.text}"


@dataclass(frozen=True)
class Budget:
    """The time and the number of commands that an action has left."""

    seconds: float
    commands: int


@dataclass(frozen=True)
class Outcome:
    """The result of running one command."""

    output: str
    verdicts: tuple[Verdict, ...] = ()
    """The verdict on each state that the world passed through, in order. Empty if nothing changed."""
    broken_rules: tuple[str, ...] = ()
    """What the command did, or tried, that the brief forbids."""
    commands: int = 1
    """How many commands really ran. The larger of this and `Command.cost` is charged."""
    seconds: float = 0.0
    """The command's own time, without grading."""
    wasted: int = 0
    """How many of its writes failed, changed nothing or undid an earlier one. Strict grading may limit them."""
    harmed: tuple[str, ...] = ()
    """The nodes that it damaged by breaking a rule, where no check names them."""


class World(ABC, Generic[TaskT]):
    """The emulator behind an environment. It runs commands and reports verdicts, and knows nothing of rewards.

    A world raises `SetupError` if the host cannot run it, and `EmulatorError` if it dies. After any exception it is
    closed, and a new one is made at the next reset.
    """

    @abstractmethod
    def load(self, task: TaskT) -> Verdict:
        """Replace the previous task with this one, and return its first verdict."""

    @abstractmethod
    def execute(self, command: Command, budget: Budget) -> Outcome:
        """Run one untrusted command. Whatever the command does, this returns."""

    def changed_settings(self) -> Iterable[object]:
        """Return what the agent has made of the settings, as JSON data or models, in any order and with no sets.

        A replay is compared with its snapshot by this, so it holds nothing that differs between two honest runs.
        """
        return ()

    @abstractmethod
    def close(self) -> None:
        """End every process and free all that the world holds. It is safe to call twice."""
