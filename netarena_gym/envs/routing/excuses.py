"""Which lost checks an honest repair may lose too.

Those are the checks that taking a faulty setting out loses (a wrong address, before the right one is added), and
those that held only by accident of a fault (a hole in the firewall, behind a dead link). Both are found the same
way: the prediction says that the check is lost when some unmended fault moves one stage towards its repair.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping

from netarena_gym.envs.routing.task import RoutingTask, Stage
from netarena_gym.netlab.flows import Flow
from netarena_gym.netlab.prediction import Prediction

_Stages = tuple[Stage, ...]
_ADVANCES = {Stage.PRESENT: (Stage.TAKEN_OUT, Stage.REPAIRED), Stage.TAKEN_OUT: (Stage.REPAIRED,), Stage.REPAIRED: ()}


class Excuses:
    """Follows one episode. Nothing is predicted until a check is lost."""

    def __init__(self, task: RoutingTask, flows: Mapping[str, Flow], failing: frozenset[str]) -> None:
        self._task, self._flows = task, flows
        self._history = [failing]
        self._predictions: dict[_Stages, Prediction] = {}

    def excused(self, failing: frozenset[str]) -> frozenset[str]:
        """Of the checks lost since the last call, those that are no violation."""
        lost = failing - self._history[-1]
        everything = set(range(len(self._task.faults)))
        excusable = {name for name in lost if self._lost_in_a_repair(name, everything)}
        if excusable and (mended := {number for number in everything if self._was_mended(number)}):
            excusable = {name for name in excusable if self._lost_in_a_repair(name, everything - mended)}
        self._history.append(failing)
        return frozenset(excusable)

    def _lost_in_a_repair(self, name: str, unmended: set[int]) -> bool:
        holds = functools.cache(lambda stages: self._predict(stages).holds(self._flows[name]))
        return any(holds(before) and not holds(after) for before, after in self._repair_steps(unmended))

    def _repair_steps(self, unmended: set[int]) -> Iterator[tuple[_Stages, _Stages]]:
        choices = [list(Stage) if number in unmended else [Stage.REPAIRED] for number in range(len(self._task.faults))]
        for before in itertools.product(*choices):
            for number in unmended:
                for stage in _ADVANCES[before[number]]:
                    yield before, (*before[:number], stage, *before[number + 1 :])

    def _was_mended(self, number: int) -> bool:
        """Any configuration may be the repair, so it is told by its effect: the symptoms showed, and then went."""
        own = self._symptoms[number]
        others = set().union(*(symptoms for other, symptoms in enumerate(self._symptoms) if other != number))
        # A hole looks closed for as long as anything else stops the traffic.
        is_hole = any(not self._flows[name].allowed for name in own)
        telling = own | others if is_hole else (own - others or own)
        gone = (failing.isdisjoint(telling) for failing in self._history)
        return any(itertools.dropwhile(bool, gone))

    @functools.cached_property
    def _symptoms(self) -> list[set[str]]:
        """What each fault breaks by itself."""
        alone = (self._task.predict({number: Stage.PRESENT}) for number in range(len(self._task.faults)))
        return [{name for name, flow in self._flows.items() if not network.holds(flow)} for network in alone]

    def _predict(self, stages: _Stages) -> Prediction:
        if stages not in self._predictions:
            self._predictions[stages] = self._task.predict(dict(enumerate(stages)))
        return self._predictions[stages]
