"""A routing task, running."""

from netarena_gym.core.world import Budget, Command, Outcome, Verdict, World
from netarena_gym.envs.routing.excuses import Excuses
from netarena_gym.envs.routing.task import RoutingTask
from netarena_gym.netlab.flows import Flow
from netarena_gym.netlab.lab import Lab


class RoutingWorld(World[RoutingTask]):
    _task: RoutingTask
    _excuses: Excuses

    def __init__(self, flows: dict[str, Flow]) -> None:
        """`flows` is kept filled with the loaded task's flows, by the names of their checks."""
        self._lab = Lab()
        self._flows = flows

    def load(self, task: RoutingTask) -> Verdict:
        flows = task.flows()
        self._flows.clear()
        self._flows.update((flow.name, flow) for flow in flows)
        failing = self._lab.load(task.segments, task.broken(), flows, task.probe_seed)
        self._task, self._excuses = task, Excuses(task, self._flows, failing)
        return Verdict(failing)

    def execute(self, command: Command, budget: Budget) -> Outcome:
        assert command.node
        run = self._lab.run(command.node, command.text, budget, look_only=command.node in self._task.look_only)
        return Outcome(
            output=run.output,
            verdicts=tuple(Verdict(failing, self._excuses.excused(failing)) for failing in run.states),
            broken_rules=(f"tried to change {command.node}, which is look-only",) if run.trespassed else (),
            commands=run.commands,
            seconds=run.seconds,
        )

    def close(self) -> None:
        self._lab.close()
