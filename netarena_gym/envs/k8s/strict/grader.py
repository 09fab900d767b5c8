"""The strict rules of a task, and the part of a verdict that they are judged by."""

import dataclasses
from collections.abc import Sequence

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.strict import StrictRules
from netarena_gym.envs.k8s import prompt
from netarena_gym.envs.k8s.grader import Assessment, K8sGrader
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.strict.causes import Causes
from netarena_gym.envs.k8s.strict.changes import Settings, count_changes, size
from netarena_gym.envs.k8s.strict.controls import ControlChecker
from netarena_gym.envs.k8s.strict.regions import Regions
from netarena_gym.envs.k8s.task import K8sTask

_SETTINGS_PER_FAULT, _SETTINGS_PER_WORKLOAD = 12, 2
_REWRITTEN_PER_FAULT, _REWRITTEN_SPARE = 3, 2


class StrictGrader:
    """Adds the causes, the changes and the breaches to the verdicts of one episode, which it must be given in turn.

    Args:
        task: The task.
        grader: The task's ordinary grader, which compares the allowed traffic with the intended.
    """

    def __init__(self, task: K8sTask, grader: K8sGrader) -> None:
        app, self._inventory, self._start = task.app, grader.inventory, task.broken
        regions = Regions(self._inventory)
        self._causes = Causes(grader, regions)
        self._controls = ControlChecker(app, task.faults, self._inventory, regions)
        # Both limits follow from the level and the size, and so say nothing of the faults. Only the very long policies
        # of a user's manifests, or the sweeping faults of a user's kinds, raise them.
        faults = max(task.level, len(task.faults))
        undoing = count_changes(self._start, app.policies, app.services, self._inventory)
        longest = sorted(size(policy, self._inventory) for policy in app.policies)[-faults:]
        usual = _SETTINGS_PER_FAULT * faults + _SETTINGS_PER_WORKLOAD * len(app.workloads)
        self._max_rewritten = max(_REWRITTEN_PER_FAULT * faults + _REWRITTEN_SPARE, len(undoing.rewritten))
        self._ever_rewritten: Settings = frozenset()
        self.rules = StrictRules(max(usual, sum(longest), undoing.total), prompt.strict_rules(self._max_rewritten))

    def completed(self, verdict: Verdict, now: Assessment, services: Sequence[Service]) -> Verdict:
        """Record the settings that a state has rewritten, and return its verdict with causes, changes and breaches."""
        changes = count_changes(self._start, now.policies, services, self._inventory)
        breaches = self._controls.breaches(now.policies)
        # Undoing a change does not refund it here, or rewriting each rule in turn would find a fault unread.
        is_growing = not changes.rewritten <= self._ever_rewritten
        self._ever_rewritten |= changes.rewritten
        if len(self._ever_rewritten if is_growing else changes.rewritten) > self._max_rewritten:
            breaches.add(Check("budget", (), f"at most {self._max_rewritten} settings may ever be deleted or replaced"))
        causes = self._causes.remaining(now)
        return dataclasses.replace(verdict, causes=causes, changes=changes.total, breaches=frozenset(breaches))
