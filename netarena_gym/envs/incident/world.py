"""The running site of an incident."""

import random

from netarena_gym.core.checks import Verdict
from netarena_gym.core.errors import NothingToDoError
from netarena_gym.core.world import Budget, Command, Outcome
from netarena_gym.envs.incident.grader import IncidentGrader
from netarena_gym.envs.incident.lab.lab import IncidentLab
from netarena_gym.envs.incident.task import IncidentTask
from netarena_gym.envs.incident.ticket import Complaint, complaints
from netarena_gym.envs.incident.traffic import TrafficJudge, UsageCheck
from netarena_gym.envs.tickets.world import SiteWorld

_BACKGROUND_USAGES, _BACKGROUND_LOOKUPS = 16, 6


class IncidentWorld(SiteWorld[IncidentTask]):
    """A task's site, running in a lab.

    Attributes:
        complaints: what the ticket complains of. They are chosen among the checks that fail at the start.
    """

    def __init__(self, lab: IncidentLab) -> None:
        self.lab = lab
        self.complaints: list[Complaint] = []

    def load(self, task: IncidentTask) -> Verdict:
        """Start the broken site, choose the complaints, and return the first verdict."""
        self._task, traffic = task, TrafficJudge(task)
        self._grader = IncidentGrader(task, traffic, self.lab.start(task, traffic.attempts, traffic.reach.plan()))
        if not self._grader.verdict.failing and not all(fault.drill for fault in task.faults):
            raise NothingToDoError(f"task {task.id} has nothing to do: its faults break no intent")
        self.complaints = complaints(task, self._grader.verdict.failing)
        rng, intents = random.Random(task.ticket_seed), task.intents
        usages = rng.sample(intents.usages, min(_BACKGROUND_USAGES, len(intents.usages)))
        lookups = rng.sample(intents.lookups, min(_BACKGROUND_LOOKUPS, len(intents.lookups)))
        usages += [each for each in intents.usages if each.source_port]
        usages += [each.usage for each in self.complaints if each.usage]
        # So that conntrack and captures show who depends on a hole.
        checks = (each for each in self._grader.verdict.failing if isinstance(each, UsageCheck))
        wrong_sources = {each.usage for each in checks if each.kind == "source" and each.result}
        usages += [each for each in intents.usages if each in wrong_sources]
        lookups += [each.lookup for each in self.complaints if each.lookup]
        self.lab.set_traffic([*dict.fromkeys(usages)], [*dict.fromkeys(lookups)])
        return self._grader.verdict

    def execute(self, command: Command, budget: Budget) -> Outcome:
        """Run a command on its node, and return its output with a verdict for each change that it made."""
        assert command.node
        run = self.lab.execute(command.node, command.text, budget, look_only=command.node in self._task.read_only)
        wasted_lines = self._grader.frr.wasted
        return Outcome(
            output=run["output"],
            verdicts=tuple(map(self._grader.judge, run["states"])),
            broken_rules=(f"tried to change {command.node}, which is read-only",) * run["tried_forbidden_change"],
            commands=run["commands"],
            seconds=run["seconds"],
            wasted=run["wasted"] + self._grader.frr.wasted - wasted_lines,
        )

    def final_verdict(self) -> Verdict:
        """Return the last verdict. If nothing fails in it, first fail each redundant link in turn."""
        verdict = self._grader.verdict
        is_untouched = not (self._task.faults or verdict.changes)
        return verdict if verdict.failing or is_untouched else self._grader.after_drills(self.lab.drill(self._task))

    def changed_settings(self) -> list[object]:
        """Return what differs from the start in the kernels, in FRR and in the nodes' files."""
        return [*self.lab.changed_groups(), *self._grader.changed_lines()]

    def close(self) -> None:
        """Close the lab, which ends its worker and its networks."""
        self.lab.close()
