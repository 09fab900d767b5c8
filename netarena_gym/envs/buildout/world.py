"""The running network of a build-out task, and the lab that holds it."""

from collections.abc import Iterable, Sequence
from typing import Any

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.emulator.lab import CommandResult
from netarena_gym.emulator.review.lab import ReviewedLab, reference
from netarena_gym.emulator.review.results import Review
from netarena_gym.envs.buildout import findings
from netarena_gym.envs.buildout.grader import Checklist
from netarena_gym.envs.buildout.latitude import (
    is_hole_at_a_new_address,
    is_kept_at_an_old_address,
    is_left_to_the_agent,
    tenant_of,
)
from netarena_gym.envs.buildout.obsolete import after, clean_up_steps, request_steps
from netarena_gym.envs.buildout.task import BuildoutTask
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.envs.linux.reviewed import ReviewedWorld, WrongTraffic, cause_on
from netarena_gym.netmodel.flows import OTHER_PORTS, Flow, FlowCheck
from netarena_gym.netmodel.settings import LinkDown

_CAN_BE_OBSOLETE = ("address", "route", "routing rule", "rule", "neighbour")


class BuildoutLab(ReviewedLab):
    """A lab whose worker reports findings (facts such as "flow 3 fails"), which it turns into failing checks."""

    service = "netarena_gym.envs.buildout.service:BuildoutService"
    _findings: list[str]
    _checklist: Checklist

    def start(self, task: BuildoutTask, flows: Sequence[Flow], against: dict[str, Any]) -> frozenset[Check]:
        """Replace the network with the task's, and return the checks that fail. `against` is a `reference()`."""
        checklist = self._checklist = Checklist(task, flows)
        failures = [findings.fails(number) for number in range(len(checklist.flows))]
        others = sorted(checklist.findings().difference(failures))
        self._findings = [*failures, *others]
        numbers = {finding: number for number, finding in enumerate(others, start=len(failures))}
        self._worker.call("watch", taps=checklist.taps, owners=checklist.owners, numbers=numbers)
        # A tap sees only the flows that are sent, so with a tap every flow is probed after every change.
        return self.load(
            task.segments, task.start, checklist.flows, task.probe_seed, static=not checklist.taps, reference=against
        )

    def probe_fully(self) -> frozenset[Check]:
        """Send every flow in every style of packet, and return the checks that fail."""
        return self._failing_checks(self._worker.call("probe_fully"))

    def _failing_checks(self, numbers: Sequence[int]) -> frozenset[Check]:
        """Turn the numbers of the findings that the worker reports into the checks that fail."""
        return self._checklist.failing(set(map(self._findings.__getitem__, numbers)))


class BuildoutWorld(ReviewedWorld[BuildoutTask]):
    """A build-out task's live network. The healthy network is the one that the oracle leaves, with its clean-up.

    A tenant is a subnet that a request isolates, and a leak is unlisted traffic that still enters or leaves one.
    """

    lab: BuildoutLab

    def load(self, task: BuildoutTask) -> Verdict:
        """Build the task's network, and return its first verdict. Unmet checks and obsolete settings are causes."""
        self._task, self.look_only, flows = task, task.look_only, task.flows()
        steps = [*request_steps(task), *clean_up_steps(task)]
        healthy = {node: settings for node, settings in after(task, steps).items() if settings != task.start[node]}
        self._tenants = {frozenset(tenant_of(task, request)) for request in task.requests} - {frozenset()}
        self._isolated: set[frozenset[str]] = set()
        """The tenants whose isolation has been achieved."""
        against = reference(healthy, OUTSIDE, watched=set().union(*self._tenants), is_repair=False)
        failing = self.lab.start(task, flows, against)
        self._open_both_ways = {tenant for tenant in self._tenants if _is_open_both_ways(tenant, failing)}
        """The tenants whose listed flows are not all blocked before the reference repair has isolated them."""
        removed = (step for step in steps if step.removed in task.start[step.node])
        obsolete = (cause_on(step.node) for step in removed if not isinstance(step.removed, LinkDown))
        return self._begin(failing, flows, [*failing, *obsolete])

    def _verdicts(self, result: CommandResult) -> Iterable[Verdict]:
        """Judge each state that a command has passed through, after confirming a success with a full probe."""
        if result.states and not result.states[-1]:
            # Success ends the episode, so it is confirmed by a full probe. The probe does that by itself only when no
            # flow fails, and after a renumbering the flows to the old addresses do.
            result = result._replace(states=[*result.states[:-1], self.lab.probe_fully()])
        return super()._verdicts(result)

    def _wrong_traffic(self, failing: frozenset[Check], review: Review) -> WrongTraffic:
        """Return the harms, and the holes that were never closed. It also records which tenants are isolated.

        No filter stopped the traffic of a new address at the start, or that of a tenant. A tenant's leaks count once
        none of the listed flows crosses its border, and are harm once it has had none.
        """
        wrong = [each for each in review.deviations if each.is_harm and not is_left_to_the_agent(self._task, each)]
        harms = [each for each in wrong if not is_hole_at_a_new_address(self._task, each)]
        unfinished = [each for each in wrong if is_hole_at_a_new_address(self._task, each)]
        routers = set(self._task.routers)
        for tenant in self._tenants:
            leaks = [
                each
                for each in review.deviations
                if not (each.meant.progress or each.is_harm or routers & {each.traffic.source, each.fate.node})
                if len(tenant & {each.traffic.source, each.fate.node}) == 1
                if not is_kept_at_an_old_address(self._task, each)
            ]
            if tenant in self._isolated:
                harms += leaks
            elif not any(isinstance(c, FlowCheck) and not c.flow.allowed and tenant & {*c.nodes} for c in failing):
                unfinished += leaks
                if not leaks and (review.audited or tenant in self._open_both_ways):
                    self._isolated.add(tenant)
        return WrongTraffic(harms, unfinished)

    def _causes(self, failing: frozenset[Check], review: Review) -> frozenset[Check]:
        """Return what is left to do: the failing checks, and the nodes with obsolete settings."""
        obsolete = {cause_on(node) for node, kind in review.faulty if kind in _CAN_BE_OBSOLETE}
        return failing | obsolete


def _is_open_both_ways(tenant: frozenset[str], failing: frozenset[Check]) -> bool:
    """Return whether the failing checks show traffic to ports with no service both enter and leave a tenant."""
    flows = (check.flow for check in failing if isinstance(check, FlowCheck))
    sides = {(f.source in tenant, f.target in tenant) for f in flows if not f.allowed and f.port == OTHER_PORTS}
    return {(True, False), (False, True)} <= sides
