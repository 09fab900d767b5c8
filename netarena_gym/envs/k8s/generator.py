"""Generating tasks: an application, and faults that have symptoms, can be found, and can be fixed in any order."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence

from netarena_gym.envs.k8s.faults import CATALOG, AppSampler
from netarena_gym.envs.k8s.grader import SERVICE, IntendedTraffic, K8sGrader
from netarena_gym.envs.k8s.model.application import Application
from netarena_gym.envs.k8s.model.reach import Flows, Inventory, common, union
from netarena_gym.envs.k8s.task import K8sTask, ObjectEdit
from netarena_gym.envs.k8s.visibility import Investigation, UnsolvableError

_MAX_CANDIDATES = 1200
_MAX_FAILURES = 150  # After so many failures, these kinds make no task of this level.
_MAX_PROPOSALS = 8


def candidates(
    rng: random.Random, level: int, kinds: Sequence[str], sample_app: Callable[[], Application], split: str
) -> Iterator[K8sTask]:
    """Yield the tasks of a level and split that pass `_is_fair`, out of a bounded number of random attempts.

    Level 1 has one fault. Level 2 has two independent ones. Level 3 has two or three, of which one hides another.
    """
    possible = False
    for attempt in range(_MAX_CANDIDATES):
        app = sample_app()
        picker = _FaultPicker(app, rng, kinds)
        complete = picker.add()
        if level == 2:
            complete = complete and picker.add()
        if level == 3:
            complete = complete and any(picker.add(hiding=True) for _ in range(2))
            if complete and rng.random() < 0.5:
                picker.add()
        possible |= complete
        if not possible and attempt > _MAX_FAILURES:
            return
        if complete:
            faults = tuple(picker.faults)
            task = K8sTask(level=level, kinds=tuple(fault.kind for fault in faults), app=app, faults=faults)
            if task.split == split and _is_fair(task, picker.inventory):
                yield task


def _is_fair(task: K8sTask, inventory: Inventory) -> bool:
    """Return whether a task can be solved from what an agent sees, safely in any order, and no faults cancel out."""
    grader = K8sGrader(task.app, task.faults, inventory)
    try:
        Investigation(grader).run()
    except UnsolvableError:
        return False
    return grader.exempts_every_order() and all(wrong for subset, wrong in grader.wrong_while.items() if subset)


class _FaultPicker:
    """Picks the faults of one candidate task, one after another, and tracks the traffic that they make wrong.

    Args:
        app: The healthy application.
        rng: The source of every random choice.
        kinds: The names of the kinds to pick from.
    """

    def __init__(self, app: Application, rng: random.Random, kinds: Sequence[str]) -> None:
        self._app, self._rng, self._kinds = app, rng, kinds
        self.inventory = Inventory(app)
        self._intent = IntendedTraffic(app, inventory=self.inventory)
        self.faults: list[ObjectEdit] = []
        self._wrong: Flows = {}

    def add(self, *, hiding: bool = False) -> bool:
        """Try to add a fault that has symptoms by itself, and return whether one was found.

        Its symptoms are independent of the earlier faults'. With `hiding`, the new fault instead hides their symptoms,
        or they hide its own.
        """
        focus = None
        if hiding:
            pair = self._rng.choice(sorted(self._wrong))
            if pair[0] == SERVICE:
                return False
            focus = frozenset(pair)
        sampler = AppSampler(self._app, self.inventory, self._rng, focus)
        taken = {fault.target.reference for fault in self.faults}
        # Only a hiding fault may try several kinds. Otherwise the kinds that always fit would crowd out the rest.
        for kind in self._rng.sample(self._kinds, min(len(self._kinds), 3 if hiding else 1)):
            free = (f for f in CATALOG[kind]().propose(sampler) if f.target.reference not in taken)
            for fault in itertools.islice(free, _MAX_PROPOSALS):
                if self._accept(fault.model_copy(update={"kind": kind}), hiding):
                    return True
        return False

    def _accept(self, fault: ObjectEdit, hiding: bool) -> bool:
        """Add a proposed fault if it meets the conditions of `add()`, and return whether it did."""
        alone = together = self._intent.wrong_with([fault])
        if not alone:
            return False
        if self.faults:
            together = self._intent.wrong_with([*self.faults, fault])
            hidden = together in (alone, self._wrong)
            independent = not common(alone, self._wrong) and together == union([alone, self._wrong])
            if not (hidden if hiding else independent):
                return False
        self.faults.append(fault)
        self._wrong = together
        return True
