"""A build-out task, running."""

import dataclasses
from collections.abc import Sequence

from netarena_gym.core.world import Budget, Command, Outcome, Verdict
from netarena_gym.emulator.lab import Lab
from netarena_gym.envs.buildout import findings
from netarena_gym.envs.buildout.grader import Checklist
from netarena_gym.envs.buildout.task import BuildoutTask
from netarena_gym.envs.linux.world import LinuxWorld
from netarena_gym.netmodel.flows import Flow


class BuildoutLab(Lab):
    """It reports findings, in place of the names of failing flows."""

    service = "netarena_gym.envs.buildout.service:BuildoutService"
    _findings: list[str]

    def start(self, task: BuildoutTask, checklist: Checklist) -> frozenset[str]:
        flows = [findings.fails(number) for number in range(len(checklist.flows))]
        others = sorted(checklist.findings().difference(flows))
        self._findings = [*flows, *others]
        numbers = {finding: number for number, finding in enumerate(others, start=len(flows))}
        self._worker.call("watch", taps=checklist.taps, owners=checklist.owners, numbers=numbers)
        # A tap sees only the flows that are sent, so with one, none is spared.
        return self.load(task.segments, task.start, checklist.flows, task.probe_seed, static=not checklist.taps)

    def scrutinise(self) -> frozenset[str]:
        return self._named(self._worker.call("scrutinise"))

    def _named(self, numbers: Sequence[int]) -> frozenset[str]:
        return frozenset(map(self._findings.__getitem__, numbers))


class BuildoutWorld(LinuxWorld[BuildoutTask]):
    lab: BuildoutLab
    _checklist: Checklist

    def start(self, task: BuildoutTask, flows: list[Flow]) -> Verdict:
        self.look_only, self._checklist = task.look_only, Checklist(task, flows)
        return self.verdict(self.lab.start(task, self._checklist))

    def verdict(self, failing: frozenset[str]) -> Verdict:
        return Verdict(self._checklist.failing(failing))

    def execute(self, command: Command, budget: Budget) -> Outcome:
        outcome = super().execute(command, budget)
        if not outcome.verdicts or outcome.verdicts[-1].failing:
            return outcome
        # Success ends the episode. The probe cannot see it coming, since flows to old addresses must fail by then.
        return dataclasses.replace(outcome, verdicts=(*outcome.verdicts[:-1], self.verdict(self.lab.scrutinise())))
