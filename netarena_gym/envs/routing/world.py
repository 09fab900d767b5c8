"""A routing task, running."""

from collections.abc import Mapping

from netarena_gym.core.world import Verdict
from netarena_gym.envs.linux.exemptions import Exemptions, Holds
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.world import LinuxWorld
from netarena_gym.envs.routing.task import RoutingTask
from netarena_gym.netmodel.flows import Flow


class RoutingWorld(LinuxWorld[RoutingTask]):
    _exemptions: Exemptions

    def start(self, task: RoutingTask, flows: list[Flow]) -> Verdict:
        by_name = self.flows  # With `self` in a closure, a forgotten world would live until the next collection.

        def predict(stages: Mapping[int, Stage]) -> Holds:
            network = task.predict(stages)
            return lambda name: network.holds(by_name[name])

        failing = self.lab.load(task.segments, task.broken(), flows, task.probe_seed, static=True)
        self.look_only = task.look_only
        self._exemptions = Exemptions(len(task.faults), predict, lambda: {f.name: f.allowed for f in flows}, failing)
        return Verdict(failing)

    def verdict(self, failing: frozenset[str]) -> Verdict:
        return Verdict(failing, self._exemptions.exempt(failing))
