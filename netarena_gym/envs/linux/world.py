"""The base of the worlds of Linux environments."""

from collections.abc import Iterable

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.world import Budget, Command, Outcome, World
from netarena_gym.emulator.lab import CommandResult, Lab
from netarena_gym.envs.linux.task import LinuxTaskT


class LinuxWorld(World[LinuxTaskT]):
    """A task's network, running in a lab. A subclass's `load()` loads the lab, and sets `look_only`."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.look_only: tuple[str, ...] = ()

    def verdict(self, failing: frozenset[Check]) -> Verdict:
        """Return the verdict on a state in which these checks fail. It is called once for each state, in order."""
        return Verdict(failing)

    def forbidden_change(self, node: str) -> str:
        """Return the violation to report when a command on `node` has tried a change that is not allowed."""
        return f"tried to change {node}, which is look-only"

    def execute(self, command: Command, budget: Budget) -> Outcome:
        """Run a command on its node, and return its output with a verdict for each change that it made."""
        assert command.node
        run = self.lab.run(command.node, command.text, budget, look_only=command.node in self.look_only)
        return Outcome(
            output=run.output,
            verdicts=tuple(self._verdicts(run)),
            broken_rules=(self.forbidden_change(command.node),) if run.tried_forbidden_change else (),
            commands=run.commands,
            seconds=run.seconds,
            wasted=run.wasted,
        )

    def _verdicts(self, result: CommandResult) -> Iterable[Verdict]:
        """Judge each state that a command has passed through, in order."""
        return map(self.verdict, result.states)

    def close(self) -> None:
        """Close the lab, which ends its worker and its network."""
        self.lab.close()
