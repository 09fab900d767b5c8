"""Which checks will fail after each step, worked out without a kernel. Rewards never come from here."""

from collections.abc import Callable

from netarena_gym.envs.buildout import findings
from netarena_gym.envs.buildout.checks import Checklist
from netarena_gym.envs.buildout.steps import Step
from netarena_gym.envs.buildout.task import BuildoutTask
from netarena_gym.netlab.addresses import ANYWHERE, covers, span
from netarena_gym.netlab.flows import Flow
from netarena_gym.netlab.prediction import Prediction
from netarena_gym.routed.intents import Directory


class Forecast:
    def __init__(self, task: BuildoutTask) -> None:
        self._checklist = Checklist(task, task.flows())
        self._network = Prediction(task.segments, task.start)
        directory = Directory(task.segments)
        self._hosts = directory.hosts
        self._subnets = [(lan.subnet, lan) for lan in directory.lans.values()]
        self._subnets += [
            (request.renumbering.new, directory.lans[request.renumbering.lan])
            for request in task.requests
            if request.renumbering
        ]
        self._found = [self._follow(number, flow) for number, flow in enumerate(self._checklist.flows)]

    def failing(self) -> frozenset[str]:
        owned = {findings.owns(node, own) for node in self._checklist.owners for own in self._network.node(node).own}
        return self._checklist.failing(owned.union(*self._found))

    def take(self, step: Step) -> None:
        self._network = self._network.changed({step.node: step.applied_to(self._network.node(step.node).settings)})
        may_change = self._reach_of(step)
        for number, flow in enumerate(self._checklist.flows):
            if may_change(flow):
                self._found[number] = self._follow(number, flow)

    def _reach_of(self, step: Step) -> Callable[[Flow], bool]:
        """A host's setting bears on its own flows, and one that names subnets on flows with an end in each."""
        ends = [{step.node}] if step.node in self._hosts else []
        for field in ("prefix", "source", "destination", "cidr"):
            prefix = getattr(step.settings[0], field, ANYWHERE)
            for subnet, lan in self._subnets:
                if span(prefix)[1] >= span(subnet)[1] and covers(subnet, prefix):
                    ends.append({port.node for port in lan.hosts})
        return lambda flow: all(flow.source in nodes or flow.target in nodes for nodes in ends)

    def _follow(self, number: int, flow: Flow) -> list[str]:
        journey, taps = self._network.journey(flow), self._checklist.taps
        holds = journey.answered if flow.allowed else not journey.arrived
        found = [] if holds else [findings.fails(number)]
        if taps:
            found += [findings.enters(hop.incoming, number) for hop in journey.out if hop.incoming in taps]
            found += [findings.busy(hop.incoming) for hop in (*journey.out, *journey.back) if hop.incoming in taps]
        return found
