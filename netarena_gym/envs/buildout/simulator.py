"""Which checks will fail after each step, worked out without a kernel. Rewards never come from here."""

from typing import NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.envs.buildout import findings
from netarena_gym.envs.buildout.grader import Checklist
from netarena_gym.envs.buildout.steps import Step
from netarena_gym.envs.buildout.task import BuildoutTask
from netarena_gym.envs.linux.intents import Directory
from netarena_gym.netmodel.addresses import ANYWHERE, covers, span
from netarena_gym.netmodel.settings import Address, LinkDown, Route
from netarena_gym.netmodel.simulator import Simulator


class _Course(NamedTuple):
    """What becomes of one flow."""

    found: list[str]
    nodes: set[str]
    answered: bool


class CheckSimulator:
    def __init__(self, task: BuildoutTask) -> None:
        self._checklist = Checklist(task, task.flows())
        self._network = Simulator(task.segments, task.start)
        directory = Directory(task.segments)
        self._hosts = directory.hosts
        self._subnets = [(lan.subnet, lan) for lan in directory.lans.values()]
        self._subnets += [
            (request.renumbering.new, directory.lans[request.renumbering.lan])
            for request in task.requests
            if request.renumbering
        ]
        self._courses = [self._follow(number) for number in range(len(self._checklist.flows))]

    def failing(self) -> frozenset[Check]:
        owned = {findings.owns(node, own) for node in self._checklist.owners for own in self._network.node(node).own}
        return self._checklist.failing(owned.union(*(course.found for course in self._courses)))

    def accepts(self, step: Step) -> bool:
        """The kernel refuses a route whose gateway is on no link that is up."""
        return not isinstance(step.added, Route) or self._network.node(step.node).can_hold(step.added)

    def take(self, step: Step) -> None:
        """Only those flows are followed anew that pass the node, or that may have been waiting for it to answer ARP."""
        self._network = self._network.changed({step.node: step.applied_to(self._network.node(step.node).settings)})
        connects = isinstance(step.settings[0], Address | LinkDown)
        protocol, ends = getattr(step.settings[0], "protocol", None), self._ends(step)
        for number, (flow, course) in enumerate(zip(self._checklist.flows, self._courses, strict=True)):
            if (
                (step.node in course.nodes or (connects and not course.answered))
                and protocol in (None, flow.protocol)
                and all(flow.source in nodes or flow.target in nodes for nodes in ends)
            ):
                self._courses[number] = self._follow(number)

    def _ends(self, step: Step) -> list[set[str]]:
        """A host's setting bears on its own flows, and one that names subnets on flows with an end in each."""
        ends = [{step.node}] if step.node in self._hosts else []
        for field in ("prefix", "source", "destination", "cidr"):
            prefix = getattr(step.settings[0], field, ANYWHERE)
            for subnet, lan in self._subnets:
                if span(prefix)[1] >= span(subnet)[1] and covers(subnet, prefix):
                    ends.append({port.node for port in lan.hosts})
        return ends

    def _follow(self, number: int) -> _Course:
        flow, taps = self._checklist.flows[number], self._checklist.taps
        journey = self._network.journey(flow)
        hops = [*journey.out, *journey.back]
        holds = journey.answered if flow.allowed else not journey.arrived
        found = [] if holds else [findings.fails(number)]
        if taps:
            found += [findings.enters(hop.incoming, number) for hop in journey.out if hop.incoming in taps]
            found += [findings.busy(hop.incoming) for hop in hops if hop.incoming in taps]
        return _Course(found, {hop.node for hop in hops}, journey.answered)
