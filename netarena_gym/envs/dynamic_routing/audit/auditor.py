"""The auditor, which follows the running configurations through an episode and completes each verdict."""

import functools

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.envs.dynamic_routing.audit.causes import Cause
from netarena_gym.envs.dynamic_routing.audit.changes import ConfigHistory
from netarena_gym.envs.dynamic_routing.audit.controls import Control, RouterControls
from netarena_gym.envs.dynamic_routing.frr.lab import RouterReading
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask
from netarena_gym.envs.linux.faults import Stage


class Auditor:
    """Follows one episode's running configurations, and adds its causes, changes and breaches to verdicts.

    A control is a safeguard of the healthy network, such as authentication or a filter, and a breach is one given up.

    Args:
        task: The task.
        failing: The checks that fail at the start.
        reading: Every router's configuration at the start.
    """

    def __init__(self, task: DynamicRoutingTask, failing: frozenset[Check], reading: RouterReading) -> None:
        self._task, self._failing_at_start, self._failing = task, failing, failing
        wiring, healthy, broken = task.checks().wiring, task.at({}), task.broken()
        self._controls = {name: RouterControls(name, healthy[name], broken[name], wiring) for name in task.routers}
        self._symptoms = functools.cache(lambda n: task.checks().failing(task.simulate({n: Stage.PRESENT}).tables))
        self._causes = {
            Check("cause", (fault.node,), f"fault {number + 1}, {fault.kind}, must be gone from {fault.node}"): Cause(
                fault,
                [other for other in task.faults if other is not fault],
                healthy[fault.node],
                self._controls[fault.node],
                wiring,
                functools.partial(self._has_no_symptom, number),
            )
            for number, fault in enumerate(task.faults)
        }
        self.history = ConfigHistory(reading.configurations)
        self._held: dict[str, dict[Control, bool]] = {}
        self._established: dict[str, set[Control]] = {name: set() for name in task.routers}
        for name in task.routers:
            self._review_controls(name)

    def complete(self, verdict: Verdict, reading: RouterReading) -> Verdict:
        """Record a new state and its wasted writes, and return its verdict with what the configurations show.

        Call it once for each state of the network, in order.
        """
        self._failing = verdict.failing
        for name, texts in reading.configurations.items():
            self.history.record(name, texts, reading.writes)
            self._review_controls(name)
        lapses = [(name, control) for name, held in self._held.items() for control in held if not held[control]]
        breaches = {(name, control) for name, control in lapses if control in self._established[name]}
        causes = {check for check, cause in self._causes.items() if cause.remains(self.history.routers)}
        causes |= {self._unfinished(name, each) for name, each in set(lapses) - breaches if each.neighbour}
        return Verdict(
            verdict.failing,
            verdict.exempt,
            causes=frozenset(causes),
            changes=self.history.changes,
            breaches=frozenset(Check("control", (name,), control.rule) for name, control in breaches),
        )

    def _review_controls(self, name: str) -> None:
        """Record which of a router's controls hold, and which have held since their neighbour was configured.

        A neighbour is configured line by line, so a control that it has yet to get is unfinished work and no breach.
        """
        held = self._held[name] = self._controls[name].held(self.history.routers[name])
        still_applying = {control for control in self._established[name] if control in held or not control.neighbour}
        self._established[name] = still_applying | {control for control in held if held[control]}

    def _unfinished(self, name: str, control: Control) -> Check:
        """Return the cause that stands for a control which a neighbour has yet to get."""
        about_it = (
            check
            for check, cause in self._causes.items()
            if cause.fault.node == name and control.neighbour in cause.neighbours
        )
        return next(about_it, Check("cause", (name,), control.rule))

    def _has_no_symptom(self, number: int) -> bool:
        """Return whether the checks that a fault breaks have come to hold, and not because another fault hides them."""
        if not self._failing or self._failing >= self._failing_at_start:
            return not self._failing
        own = self._symptoms(number)
        return own.isdisjoint(self._failing) and not own.isdisjoint(self._failing_at_start)
