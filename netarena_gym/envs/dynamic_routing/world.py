"""A dynamic-routing task, running."""

import dataclasses
from collections import Counter
from collections.abc import Mapping

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.world import Budget, Command, Outcome
from netarena_gym.envs.dynamic_routing.frr.lab import FrrLab, stays_up
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask
from netarena_gym.envs.linux.exemptions import Exemptions, Holds
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.world import LinuxWorld


class DynamicRoutingWorld(LinuxWorld[DynamicRoutingTask]):
    lab: FrrLab
    _exemptions: Exemptions
    _flaps_left: Counter[Check]

    def load(self, task: DynamicRoutingTask) -> Verdict:
        checks = task.checks()

        def predict(stages: Mapping[int, Stage]) -> Holds:
            lost = checks.failing(task.predict(stages).tables)
            return lambda check: check not in lost

        def demands() -> dict[Check, bool]:
            return {**{c: c.flow.allowed for c in checks.flows}, **{c: c.allowed for c in checks.routes}}

        failing = self.lab.start(task.segments, task.broken(), checks, task.probe_seed)
        self.look_only = tuple(checks.lan_of)
        self._exemptions = Exemptions(len(task.faults), predict, demands, failing)
        self._flaps_left = Counter(each for fault in task.faults for each in {stays_up(*pair) for pair in fault.flaps})
        return Verdict(failing)

    def verdict(self, failing: frozenset[Check]) -> Verdict:
        declared = failing.intersection(+self._flaps_left)
        self._flaps_left.subtract(declared)
        return Verdict(failing, self._exemptions.exempt(failing) | declared)

    def execute(self, command: Command, budget: Budget) -> Outcome:
        outcome = super().execute(command, budget)
        if not outcome.broken_rules or command.node in self.look_only:
            return outcome
        rule = f"tried to change the kernel's routes, addresses, filters or settings on {command.node}"
        return dataclasses.replace(outcome, broken_rules=(rule,))
