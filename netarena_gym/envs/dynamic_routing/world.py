"""The running network of a dynamic-routing task."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.world import Budget, Command, Outcome
from netarena_gym.emulator.lab import CommandResult
from netarena_gym.envs.dynamic_routing.audit.auditor import Auditor
from netarena_gym.envs.dynamic_routing.frr.lab import FrrLab, RouterReading, stays_up
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask
from netarena_gym.envs.linux.exemptions import Exemptions, Holds
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.world import LinuxWorld


class DynamicRoutingWorld(LinuxWorld[DynamicRoutingTask]):
    """A task's live FRR network.

    It exempts the checks that an honest repair may lose. It also exempts one reset of each adjacency or session that a
    fault lists in its `flaps`.
    """

    lab: FrrLab
    _auditor: Auditor
    _exemptions: Exemptions
    _flaps_left: Counter[Check]

    def load(self, task: DynamicRoutingTask) -> Verdict:
        """Start the broken network, let it converge, and return the first verdict."""
        checks = task.checks()

        def simulate(stages: Mapping[int, Stage]) -> Holds:
            """Return a test of whether a check holds with the faults at these stages."""
            lost = checks.failing(task.simulate(stages).tables)
            return lambda check: check not in lost

        def demands() -> dict[Check, bool]:
            """Return each check, with whether it requires something or forbids it."""
            return {**{c: c.flow.allowed for c in checks.flows}, **{c: c.allowed for c in checks.routes}}

        failing = self.lab.start(task)
        self.look_only = tuple(checks.lan_of)
        self._exemptions = Exemptions(len(task.faults), simulate, demands, failing)
        self._flaps_left = Counter(each for fault in task.faults for each in {stays_up(*pair) for pair in fault.flaps})
        self._auditor = Auditor(task, failing, self.lab.readings[0])
        return self._auditor.complete(Verdict(failing), RouterReading({}))

    def execute(self, command: Command, budget: Budget) -> Outcome:
        """Run a command. Its wasted writes are counted by the line, because one vtysh can hold many guesses."""
        wasted = self._auditor.history.wasted
        outcome = super().execute(command, budget)
        return dataclasses.replace(outcome, wasted=self._auditor.history.wasted - wasted)

    def changed_settings(self) -> list[object]:
        """Return the changed lines of the routers' configurations."""
        return self._auditor.history.changed_lines()

    def _verdicts(self, result: CommandResult) -> Iterable[Verdict]:
        """Judge each state that a command has passed through, and add what the configurations show of it."""
        return map(self._auditor.complete, super()._verdicts(result), result.reviews)

    def verdict(self, failing: frozenset[Check]) -> Verdict:
        """Return the verdict on the next state, and use up the allowed reset of each session that it has lost."""
        declared = failing.intersection(+self._flaps_left)
        self._flaps_left.subtract(declared)
        return Verdict(failing, self._exemptions.exempt(failing) | declared)

    def forbidden_change(self, node: str) -> str:
        """Word the violation of changing a host, or of changing a router's kernel settings outside vtysh."""
        if node in self.look_only:
            return super().forbidden_change(node)
        return f"tried to change the kernel's routes, addresses, filters or settings on {node}"
