"""The base of the worlds with static routes, in which each change is reviewed for harm and for what it repairs."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.emulator.lab import CommandResult
from netarena_gym.emulator.review.lab import ReviewedLab
from netarena_gym.emulator.review.results import Deviation, Review
from netarena_gym.envs.linux.task import LinuxTaskT
from netarena_gym.envs.linux.unlisted import UnlistedCheck
from netarena_gym.envs.linux.world import LinuxWorld
from netarena_gym.netmodel.flows import Flow

_TOO_INTRICATE = Check("limit", (), "the rules must not tell apart more classes of traffic than the grader can try")


def cause_on(node: str) -> Check:
    """Return the check that what is wrong with a node's settings has been put right."""
    return Check("cause", (node,), f"the cause on {node} must be gone")


def causes_left(
    review: Review, failing: frozenset[Check], nodes: Iterable[str], on_links: set[str]
) -> frozenset[Check]:
    """Return the causes that a repair has left on these nodes.

    A faulty setting must be gone. What was missing must be back, or something must stand in for it, which is so once
    the hosts' traffic to every subnet fares as in the healthy network. `on_links` has the routers, and their addresses
    on links, whose traffic is left out: no symptom leads to the routes for it.
    """
    falls_short = any(not on_links & {each.traffic.source, each.traffic.address} for each in review.deviations)
    faulty = {node for node, _ in review.faulty}
    if failing or falls_short:
        faulty |= set(review.lacking)
    if falls_short and not failing and not faulty:
        faulty = set(nodes)  # A faulty setting has been narrowed too little.
    return frozenset(map(cause_on, faulty))


class WrongTraffic(NamedTuple):
    """The unlisted traffic that stands between a state and success."""

    harms: Sequence[Deviation]
    unfinished: Sequence[Deviation] = ()
    """What a request has yet to block. It was never blocked, so it is no violation."""


class ReviewedWorld(LinuxWorld[LinuxTaskT]):
    """A network in a `ReviewedLab`. A subclass's `load()` loads the lab, and returns what `_begin()` gives.

    A review compares the network with the healthy one, also for traffic that the task does not list. A deviation is a
    class of traffic that the two treat differently. It is a harm if it was right at the start.
    """

    lab: ReviewedLab

    @abstractmethod
    def _causes(self, failing: frozenset[Check], review: Review) -> frozenset[Check]:
        """Return the causes that are still in place, given the listed checks that fail."""

    def changed_settings(self) -> list[object]:
        """Return the kernel's settings that differ from the start."""
        return self.lab.changed_groups()

    def _exempt(self, failing: frozenset[Check], unlisted: frozenset[Check] | None) -> frozenset[Check]:
        """Return those of the newly failing listed checks, and of the newly failing `unlisted`, that are exempt.

        `unlisted` is None for a state that was not audited.
        """
        return frozenset()

    def _wrong_traffic(self, failing: frozenset[Check], review: Review) -> WrongTraffic:
        """Return the deviations that count against the agent."""
        return WrongTraffic([deviation for deviation in review.deviations if deviation.is_harm])

    def _begin(self, failing: frozenset[Check], flows: Sequence[Flow], causes: Iterable[Check]) -> Verdict:
        """Start an episode's record, and return its first verdict."""
        self._listed, self._flows = failing, flows
        self._damaged: frozenset[Check] = frozenset()
        """The listed checks that still fail after a violation."""
        self._unlisted: frozenset[Check] = frozenset()
        self._tolerated: frozenset[Check] = frozenset()
        """The unlisted checks that were lost in the course of an honest repair."""
        self._shown: frozenset[Check] = frozenset()
        return Verdict(failing, causes=frozenset(causes))

    def _verdicts(self, result: CommandResult) -> Iterable[Verdict]:
        """Judge and record each state that a command has passed through, together with its review."""
        return map(self._judge, result.states, result.reviews)

    def _judge(self, failing: frozenset[Check], review: Review) -> Verdict:
        """Add one state to the episode's record and return its verdict, given the listed checks that fail in it."""
        harms, unfinished = map(self._checks_failed_by, self._wrong_traffic(failing, review))
        unlisted = harms | unfinished
        exempt = self._exempt(failing, unlisted - self._unlisted if review.audited else None)
        exempt |= unfinished - self._unlisted
        self._damaged = (self._damaged | (failing - self._listed - exempt)) & failing
        self._tolerated = (self._tolerated | exempt) & unlisted
        self._listed, self._unlisted = failing, unlisted
        # While listed checks show the damage, or the way ahead, unlisted ones would only repeat or blur that.
        if self._damaged:
            self._shown &= unlisted
        else:
            self._shown = unlisted - self._tolerated if failing else unlisted
        return Verdict(
            failing | self._shown | ({_TOO_INTRICATE} if review.too_intricate else set()),
            exempt | self._tolerated,
            causes=self._causes(failing, review) | unfinished,
            changes=review.changes,
            breaches=frozenset(Check("control", (host,), f"{host} must not forward") for host in review.forwarding),
        )

    def _checks_failed_by(self, deviations: Iterable[Deviation]) -> frozenset[Check]:
        """Return the checks that these deviations fail."""
        wrong = (each for each in deviations if not self._reaches_a_listed_service(each))
        return frozenset(map(UnlistedCheck.failed_by, wrong))

    def _reaches_a_listed_service(self, deviation: Deviation) -> bool:
        """Return whether blocked traffic now ends, through NAT, at a service that its source may use.

        That is one which the source is meant to reach, or one which is published for everybody and dialled as such.
        """
        traffic, fate, meant, _ = deviation
        if meant.progress or (fate.node, fate.port) == (traffic.target, traffic.port):
            return False
        arrival = fate.node, UnlistedCheck.failed_by(deviation).flow.protocol, fate.port
        return any(
            flow.source == traffic.source or (flow.address, flow.port) == (traffic.address, traffic.port)
            for flow in self._flows
            if flow.allowed and flow.port and (flow.target, flow.protocol, flow.target_port) == arrival
        )
