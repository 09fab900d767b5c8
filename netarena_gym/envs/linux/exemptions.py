"""Which lost checks an honest repair may lose too.

Those are the checks that taking a faulty setting out loses (a wrong address, before the right one is added), and
those that held only by accident of a fault (a hole in the firewall, behind a dead link). Both are found the same
way: the prediction says that the check is lost when some unmended fault moves one stage towards its repair.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping

from netarena_gym.core.checks import Check
from netarena_gym.envs.linux.faults import Stage

Holds = Callable[[Check], bool]
_Stages = tuple[Stage, ...]
_ADVANCES = {Stage.PRESENT: (Stage.TAKEN_OUT, Stage.REPAIRED), Stage.TAKEN_OUT: (Stage.REPAIRED,), Stage.REPAIRED: ()}


class Exemptions:
    """Follows one episode. Nothing is predicted until a check is lost.

    Args:
        predict: which checks hold with each fault, by its number, at a stage.
        checks: those that can be predicted, each with whether it demands something (or else forbids it).
    """

    def __init__(
        self,
        faults: int,
        predict: Callable[[Mapping[int, Stage]], Holds],
        checks: Callable[[], Mapping[Check, bool]],
        failing: frozenset[Check],
    ) -> None:
        self._faults, self._checks = range(faults), functools.cache(checks)
        self._predict = functools.cache(lambda stages: predict(dict(enumerate(stages))))
        self._history = [failing]

    def exempt(self, failing: frozenset[Check]) -> frozenset[Check]:
        """Of the checks lost since the last call, those that are no violation."""
        lost = {check for check in failing - self._history[-1] if check in self._checks()}
        everything = set(self._faults)
        exemptible = {check for check in lost if self._lost_in_a_repair(check, everything)}
        if exemptible and (mended := {number for number in everything if self._was_mended(number)}):
            exemptible = {check for check in exemptible if self._lost_in_a_repair(check, everything - mended)}
        self._history.append(failing)
        return frozenset(exemptible)

    def _lost_in_a_repair(self, check: Check, unmended: set[int]) -> bool:
        holds = functools.cache(lambda stages: self._predict(stages)(check))
        return any(holds(before) and not holds(after) for before, after in self._repair_steps(unmended))

    def _repair_steps(self, unmended: set[int]) -> Iterator[tuple[_Stages, _Stages]]:
        choices = [list(Stage) if number in unmended else [Stage.REPAIRED] for number in self._faults]
        for before in itertools.product(*choices):
            for number in unmended:
                for stage in _ADVANCES[before[number]]:
                    yield before, (*before[:number], stage, *before[number + 1 :])

    def _was_mended(self, number: int) -> bool:
        """Any configuration may be the repair, so it is told by its effect: the symptoms showed, and then went."""
        own = self._symptoms[number]
        others = set().union(*(symptoms for other, symptoms in enumerate(self._symptoms) if other != number))
        # A hole looks closed for as long as anything else stops the traffic.
        is_hole = any(not self._checks()[check] for check in own)
        telling = own | others if is_hole else (own - others or own)
        gone = (failing.isdisjoint(telling) for failing in self._history)
        return any(itertools.dropwhile(bool, gone))

    @functools.cached_property
    def _symptoms(self) -> list[set[Check]]:
        """What each fault breaks by itself."""
        alone = (tuple(Stage.PRESENT if n == fault else Stage.REPAIRED for n in self._faults) for fault in self._faults)
        return [{check for check in self._checks() if not holds(check)} for holds in map(self._predict, alone)]
