"""A routed task, running in a lab."""

from abc import abstractmethod

from netarena_gym.core.world import Budget, Command, Outcome, Verdict, World
from netarena_gym.emulator.lab import Lab
from netarena_gym.envs.linux.task import LinuxTaskT
from netarena_gym.netmodel.flows import Flow


class LinuxWorld(World[LinuxTaskT]):
    def __init__(self, lab: Lab, flows: dict[str, Flow]) -> None:
        """`flows` is kept filled with the loaded task's flows, by the names of their checks."""
        self.lab, self.flows = lab, flows
        self.look_only: tuple[str, ...] = ()

    @abstractmethod
    def start(self, task: LinuxTaskT, flows: list[Flow]) -> Verdict:
        """Load the lab, and set `look_only`."""

    @abstractmethod
    def verdict(self, failing: frozenset[str]) -> Verdict:
        """Called for each state that the lab passes through, in order."""

    def load(self, task: LinuxTaskT) -> Verdict:
        flows = task.flows()
        self.flows.clear()
        self.flows.update((flow.name, flow) for flow in flows)
        return self.start(task, flows)

    def execute(self, command: Command, budget: Budget) -> Outcome:
        assert command.node
        run = self.lab.run(command.node, command.text, budget, look_only=command.node in self.look_only)
        return Outcome(
            output=run.output,
            verdicts=tuple(map(self.verdict, run.states)),
            broken_rules=(f"tried to change {command.node}, which is look-only",) if run.tried_forbidden_change else (),
            commands=run.commands,
            seconds=run.seconds,
        )

    def close(self) -> None:
        self.lab.close()
