"""A routing task, running."""

from netarena_gym.core.world import Verdict
from netarena_gym.envs.routing.excuses import Excuses
from netarena_gym.envs.routing.task import RoutingTask
from netarena_gym.netlab.flows import Flow
from netarena_gym.routed.world import RoutedWorld


class RoutingWorld(RoutedWorld[RoutingTask]):
    _excuses: Excuses

    def start(self, task: RoutingTask, flows: list[Flow]) -> Verdict:
        failing = self.lab.load(task.segments, task.broken(), flows, task.probe_seed, static=True)
        self.look_only, self._excuses = task.look_only, Excuses(task, self.flows, failing)
        return Verdict(failing)

    def verdict(self, failing: frozenset[str]) -> Verdict:
        return Verdict(failing, self._excuses.excused(failing))
