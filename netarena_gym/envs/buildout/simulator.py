"""A simulator of which checks fail after each step. The generator uses it; rewards come only from the kernel."""

from typing import NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.envs.buildout import findings
from netarena_gym.envs.buildout.grader import Checklist
from netarena_gym.envs.buildout.steps import Step
from netarena_gym.envs.buildout.task import BuildoutTask
from netarena_gym.envs.linux.intents import Directory
from netarena_gym.netmodel.addresses import ANYWHERE, contains
from netarena_gym.netmodel.settings import Address, LinkDown, Route
from netarena_gym.netmodel.simulator import Simulator


class _FlowResult(NamedTuple):
    """The result of simulating one flow: its findings, the nodes that it passes, and whether it is answered."""

    found: list[str]
    nodes: set[str]
    answered: bool


class CheckSimulator:
    """A task's network without a kernel, to which steps are applied one at a time."""

    def __init__(self, task: BuildoutTask) -> None:
        self._checklist = Checklist(task, task.flows())
        self._network = Simulator(task.segments, task.start)
        directory = Directory(task.segments)
        self._hosts = directory.hosts
        self._subnets = [(lan.subnet, lan) for lan in directory.lans.values()]
        self._subnets += [(each.new, directory.lans[each.lan]) for each in task.renumberings()]
        self._results = [self._simulate(number) for number in range(len(self._checklist.flows))]

    def failing(self) -> frozenset[Check]:
        """Return the checks that fail after the steps taken so far."""
        owned = {findings.owns(node, own) for node in self._checklist.owners for own in self._network.node(node).own}
        return self._checklist.failing(owned.union(*(result.found for result in self._results)))

    def accepts(self, step: Step) -> bool:
        """Return whether the kernel would accept a step. It refuses a route whose gateway is on no link that is up."""
        return not isinstance(step.added, Route) or self._network.node(step.node).can_hold(step.added)

    def take(self, step: Step) -> None:
        """Apply a step, and simulate again the flows that it can affect.

        Those are the flows that pass its node, and those that may have been waiting for the node to answer ARP.
        """
        self._network = self._network.changed({step.node: step.applied_to(self._network.node(step.node).settings)})
        connects = isinstance(step.settings[0], Address | LinkDown)
        protocol, ends = getattr(step.settings[0], "protocol", None), self._ends(step)
        for number, (flow, result) in enumerate(zip(self._checklist.flows, self._results, strict=True)):
            if (
                (step.node in result.nodes or (connects and not result.answered))
                and protocol in (None, flow.protocol)
                and all(flow.source in nodes or flow.target in nodes for nodes in ends)
            ):
                self._results[number] = self._simulate(number)

    def _ends(self, step: Step) -> list[set[str]]:
        """Return sets of hosts, such that a step can affect only flows that have an end in each set.

        A host's setting affects only its own flows, and a setting that names a subnet only that subnet's flows.
        """
        ends = [{step.node}] if step.node in self._hosts else []
        for field in ("prefix", "source", "destination", "cidr"):
            prefix = getattr(step.settings[0], field, ANYWHERE)
            for subnet, lan in self._subnets:
                if contains(subnet, prefix):
                    ends.append({port.node for port in lan.hosts})
        return ends

    def _simulate(self, number: int) -> _FlowResult:
        """Simulate the flow with this index."""
        flow, taps = self._checklist.flows[number], self._checklist.taps
        journey = self._network.journey(flow)
        hops = [*journey.out, *journey.back]
        holds = journey.answered if flow.allowed else not journey.arrived
        found = [] if holds else [findings.fails(number)]
        if taps:
            found += [findings.enters(hop.incoming, number) for hop in journey.out if hop.incoming in taps]
            found += [findings.busy(hop.incoming) for hop in hops if hop.incoming in taps]
        return _FlowResult(found, {hop.node for hop in hops}, journey.answered)
