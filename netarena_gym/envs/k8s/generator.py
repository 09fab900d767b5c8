"""Drawing tasks: an application, and faults that show, can be found, and can be mended in any order."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence

from netarena_gym.envs.k8s.faults import CATALOG, Scene
from netarena_gym.envs.k8s.grader import SERVICE, Grader, Intent, common, union
from netarena_gym.envs.k8s.model.application import Application
from netarena_gym.envs.k8s.model.reach import Flows, Inventory
from netarena_gym.envs.k8s.oracle import UnsolvableError, solve
from netarena_gym.envs.k8s.task import Fault, K8sTask

_MAX_CANDIDATES = 1200
_CANDIDATES_TO_GIVE_UP = 150  # If not one of so many is complete, these kinds make no task of this level.
_PROPOSALS = 8


def candidates(
    rng: random.Random, level: int, kinds: Sequence[str], draw_app: Callable[[], Application], split: str
) -> Iterator[K8sTask]:
    """Level 1 has one fault; level 2, two independent ones; level 3, two or three, of which one hides another."""
    possible = False
    for attempt in range(_MAX_CANDIDATES):
        app = draw_app()
        picker = _Picker(app, rng, kinds)
        complete = picker.add()
        if level == 2:
            complete = complete and picker.add()
        if level == 3:
            complete = complete and any(picker.add(hiding=True) for _ in range(2))
            if complete and rng.random() < 0.5:
                picker.add()
        possible |= complete
        if not possible and attempt > _CANDIDATES_TO_GIVE_UP:
            return
        if complete:
            faults = tuple(picker.faults)
            task = K8sTask(level=level, kinds=tuple(fault.kind for fault in faults), app=app, faults=faults)
            if task.split == split and _is_fair(task, picker.inventory):
                yield task


def _is_fair(task: K8sTask, inventory: Inventory) -> bool:
    grader = Grader(task.app, task.faults, inventory)
    try:
        solve(task.app, task.faults, grader)
    except UnsolvableError:
        return False
    return grader.exempts_every_order() and all(wrong for subset, wrong in grader.wrong_while.items() if subset)


class _Picker:
    def __init__(self, app: Application, rng: random.Random, kinds: Sequence[str]) -> None:
        self._app, self._rng, self._kinds = app, rng, kinds
        self.inventory = Inventory(app)
        self._intent = Intent(app, inventory=self.inventory)
        self.faults: list[Fault] = []
        self._wrong: Flows = {}

    def add(self, *, hiding: bool = False) -> bool:
        """Add a fault that shows by itself. With `hiding`, it or the one before adds no symptom to the other."""
        focus = None
        if hiding:
            pair = self._rng.choice(sorted(self._wrong))
            if pair[0] == SERVICE:
                return False
            focus = frozenset(pair)
        scene = Scene(self._app, self.inventory, self._rng, focus)
        taken = {(type(fault.target), fault.target.key) for fault in self.faults}
        # A kind that fits few applications would be rare if the first fault could pass on to the next kind.
        for kind in self._rng.sample(self._kinds, min(len(self._kinds), 3 if hiding else 1)):
            free = (f for f in CATALOG[kind]().propose(scene) if (type(f.target), f.target.key) not in taken)
            for fault in itertools.islice(free, _PROPOSALS):
                if self._accept(fault.model_copy(update={"kind": kind}), hiding):
                    return True
        return False

    def _accept(self, fault: Fault, hiding: bool) -> bool:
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
