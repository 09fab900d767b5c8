"""Exemptions: the checks that an honest repair may lose without a violation.

Some are lost by taking a faulty setting out, such as a wrong address before the right one is added. Others held only by
accident of a fault, such as a hole in a firewall behind a dead link. Both are found in the same way. A fault's repair
has three stages: the fault is present, its wrong settings are taken out, and it is repaired. A check is exempt if the
simulator says that it is lost when some unfixed fault moves on to a later stage.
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
    """Decides which of the checks that an episode loses are exempt, and so are no violation.

    It keeps the history of failing checks, to tell which faults are fixed already. Nothing is simulated until a check
    is lost.

    Args:
        faults: how many the task has.
        simulate: tells which checks hold when each fault, by its number, is at a given stage.
        checks: lists the checks that can be simulated, each with whether it demands traffic or forbids it.
        failing: the checks that fail at the start.
    """

    def __init__(
        self,
        faults: int,
        simulate: Callable[[Mapping[int, Stage]], Holds],
        checks: Callable[[], Mapping[Check, bool]],
        failing: frozenset[Check],
    ) -> None:
        self._faults, self._checks = range(faults), functools.cache(checks)
        self._simulate = functools.cache(lambda stages: simulate(dict(enumerate(stages))))
        self._history = [failing]
        self._audited_history = [failing]
        """The history up to the last state whose unlisted traffic was tried."""

    def exempt(self, failing: frozenset[Check], unlisted: frozenset[Check] | None = None) -> frozenset[Check]:
        """Record the checks that fail in the next state, and return the newly lost ones that are exempt.

        Call it once for each state, in order.

        `unlisted` holds the newly failing checks on traffic that the task does not list, or is None if that was not
        tried in this state. Such a check may have been lost in any state since it was last tried.
        """
        lost = {check for check in failing - self._history[-1] if check in self._checks()}
        exempt = self._exemptible(lost, self._history) | self._exemptible(set(unlisted or ()), self._audited_history)
        self._history.append(failing)
        if unlisted is not None:
            self._audited_history = list(self._history)
        return frozenset(exempt)

    def _exemptible(self, lost: set[Check], history: list[frozenset[Check]]) -> set[Check]:
        """Return the lost checks that the repair of a fault can lose, unless `history` shows that fault as fixed."""
        everything = set(self._faults)
        exemptible = {check for check in lost if self._lost_in_a_repair(check, everything)}
        if exemptible and (fixed := {number for number in everything if self._was_fixed(number, history)}):
            return {check for check in exemptible if self._lost_in_a_repair(check, everything - fixed)}
        return exemptible

    def _lost_in_a_repair(self, check: Check, unfixed: set[int]) -> bool:
        """Return whether some step in the repair of these faults loses the check."""
        holds = functools.cache(lambda stages: self._simulate(stages)(check))
        return any(holds(before) and not holds(after) for before, after in self._repair_steps(unfixed))

    def _repair_steps(self, unfixed: set[int]) -> Iterator[tuple[_Stages, _Stages]]:
        """Yield the stages of all faults before and after each step that a repair of these faults can take."""
        choices = [list(Stage) if number in unfixed else [Stage.REPAIRED] for number in self._faults]
        for before in itertools.product(*choices):
            for number in unfixed:
                for stage in _ADVANCES[before[number]]:
                    yield before, (*before[:number], stage, *before[number + 1 :])

    def _was_fixed(self, number: int, history: list[frozenset[Check]]) -> bool:
        """Return whether a fault counts as fixed: its symptoms showed in one state, and were gone in a later one.

        Symptoms decide, and not settings, because the agent may fix a fault with any configuration that works.
        """
        own = self._symptoms[number]
        others = set().union(*(symptoms for other, symptoms in enumerate(self._symptoms) if other != number))
        # A firewall hole looks closed while another fault stops its traffic, so the others' symptoms must be gone too.
        is_hole = any(not self._checks()[check] for check in own)
        telling = own | others if is_hole else (own - others or own)
        gone = (failing.isdisjoint(telling) for failing in history)
        return any(itertools.dropwhile(bool, gone))

    @functools.cached_property
    def _symptoms(self) -> list[set[Check]]:
        """For each fault, the checks that it breaks by itself."""
        alone = (tuple(Stage.PRESENT if n == fault else Stage.REPAIRED for n in self._faults) for fault in self._faults)
        return [{check for check in self._checks() if not holds(check)} for holds in map(self._simulate, alone)]
