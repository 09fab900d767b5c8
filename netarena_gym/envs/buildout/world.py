"""The running network of a build-out task, and the lab that holds it."""

import dataclasses
from collections.abc import Sequence

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.world import Budget, Command, Outcome
from netarena_gym.emulator.lab import Lab
from netarena_gym.envs.buildout import findings
from netarena_gym.envs.buildout.grader import Checklist
from netarena_gym.envs.buildout.task import BuildoutTask
from netarena_gym.envs.linux.world import LinuxWorld


class BuildoutLab(Lab):
    """A lab whose worker reports findings (facts such as "flow 3 fails"), which it turns into failing checks."""

    service = "netarena_gym.envs.buildout.service:BuildoutService"
    _findings: list[str]
    _checklist: Checklist

    def start(self, task: BuildoutTask) -> frozenset[Check]:
        """Replace the network with the task's, and return the checks that fail."""
        checklist = self._checklist = Checklist(task, task.flows())
        flows = [findings.fails(number) for number in range(len(checklist.flows))]
        others = sorted(checklist.findings().difference(flows))
        self._findings = [*flows, *others]
        numbers = {finding: number for number, finding in enumerate(others, start=len(flows))}
        self._worker.call("watch", taps=checklist.taps, owners=checklist.owners, numbers=numbers)
        # A tap sees only the flows that are sent, so with a tap every flow is probed after every change.
        return self.load(task.segments, task.start, checklist.flows, task.probe_seed, static=not checklist.taps)

    def probe_fully(self) -> frozenset[Check]:
        """Send every flow in every style of packet, and return the checks that fail."""
        return self._failing_checks(self._worker.call("probe_fully"))

    def _failing_checks(self, numbers: Sequence[int]) -> frozenset[Check]:
        return self._checklist.failing(set(map(self._findings.__getitem__, numbers)))


class BuildoutWorld(LinuxWorld[BuildoutTask]):
    """A build-out task's live network. No check is exempt, and success is confirmed by a full probe."""

    lab: BuildoutLab

    def load(self, task: BuildoutTask) -> Verdict:
        self.look_only = task.look_only
        return Verdict(self.lab.start(task))

    def execute(self, command: Command, budget: Budget) -> Outcome:
        outcome = super().execute(command, budget)
        if not outcome.verdicts or outcome.verdicts[-1].failing:
            return outcome
        # Success ends the episode, so it is confirmed by a full probe. The probe does that by itself only when no flow
        # fails, and after a renumbering the flows to the old addresses do.
        return dataclasses.replace(outcome, verdicts=(*outcome.verdicts[:-1], self.verdict(self.lab.probe_fully())))
