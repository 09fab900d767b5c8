"""The running network of a routing task."""

from collections.abc import Mapping

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.emulator.review.lab import reference
from netarena_gym.emulator.review.results import Review
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.envs.linux.exemptions import Exemptions, Holds
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.reviewed import ReviewedWorld, cause_on, causes_left
from netarena_gym.envs.linux.unlisted import UnlistedCheck
from netarena_gym.envs.routing.task import RoutingTask
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.flows import FlowCheck
from netarena_gym.netmodel.settings import Route


class RoutingWorld(ReviewedWorld[RoutingTask]):
    """A routing task's network in a lab, graded by its traffic and with exemptions for honest repairs."""

    _task: RoutingTask
    _exemptions: Exemptions

    def load(self, task: RoutingTask) -> Verdict:
        """Build the network with its faults, and return the first verdict, with a cause on each faulty node."""
        flows, healthy = task.flows(), {fault.node: task.healthy[fault.node] for fault in task.faults}
        failing = self.lab.load(
            task.segments, task.broken(), flows, task.probe_seed, static=True, reference=reference(healthy, OUTSIDE)
        )
        self._task, self.look_only = task, task.look_only
        self._exemptions = Exemptions(
            len(task.faults),
            lambda stages: _simulate(task, stages),
            lambda: {FlowCheck.of(flow): flow.allowed for flow in flows},
            failing,
        )
        return self._begin(failing, flows, map(cause_on, healthy))

    def _exempt(self, failing: frozenset[Check], unlisted: frozenset[Check] | None) -> frozenset[Check]:
        """Return the newly lost checks that an honest repair may lose too."""
        return self._exemptions.exempt(failing, unlisted)

    def _causes(self, failing: frozenset[Check], review: Review) -> frozenset[Check]:
        """Return a check for each node whose fault is not yet wholly repaired."""
        nodes = (fault.node for fault in self._task.faults)
        return causes_left(review, failing, nodes, self._task.routers_and_link_addresses())


def _simulate(task: RoutingTask, stages: Mapping[int, Stage]) -> Holds:
    """Return a test of whether a check holds when each fault's repair has come as far as its stage."""
    network = task.simulate(stages)
    outside = {port.node: (port, lan.gateway) for lan in task.segments if lan.name == OUTSIDE for port in lan.hosts}

    def holds(check: Check) -> bool:
        """Return whether a check holds in the simulation. An outside host is given a route in, as in an audit."""
        if not isinstance(check, UnlistedCheck):
            return isinstance(check, FlowCheck) and network.holds(check.flow)
        if check.flow.source not in outside:
            return check.holds_in(network)
        port, gateway = outside[check.flow.source]  # An audit gives it a route to the site.
        route = Route(prefix=ANYWHERE, via=gateway.address, dev=port.dev)
        return check.holds_in(network.changed({port.node: (*task.healthy[port.node], route)}))

    return holds
