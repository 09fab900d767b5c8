"""The running network of a routing task."""

from collections.abc import Mapping

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.envs.linux.exemptions import Exemptions, Holds
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.world import LinuxWorld
from netarena_gym.envs.routing.task import RoutingTask
from netarena_gym.netmodel.flows import FlowCheck


class RoutingWorld(LinuxWorld[RoutingTask]):
    """A routing task's network in a lab, graded by its flows and with exemptions for honest repairs."""

    _exemptions: Exemptions

    def load(self, task: RoutingTask) -> Verdict:
        flows = task.flows()

        def simulate(stages: Mapping[int, Stage]) -> Holds:
            network = task.simulate(stages)
            return lambda check: isinstance(check, FlowCheck) and network.holds(check.flow)

        failing = self.lab.load(task.segments, task.broken(), flows, task.probe_seed, static=True)
        self.look_only = task.look_only
        self._exemptions = Exemptions(
            len(task.faults), simulate, lambda: {FlowCheck.of(flow): flow.allowed for flow in flows}, failing
        )
        return Verdict(failing)

    def verdict(self, failing: frozenset[Check]) -> Verdict:
        return Verdict(failing, self._exemptions.exempt(failing))
