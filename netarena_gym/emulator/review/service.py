"""The worker's side of a `ReviewedLab`: it vets each change before it is made, and reviews the network after it."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from netarena_gym.core.limits import ACTION_SECONDS
from netarena_gym.emulator.changes import Change, Subject
from netarena_gym.emulator.network import Network
from netarena_gym.emulator.probe import Probe, room_in_the_arp_table
from netarena_gym.emulator.review import refusals
from netarena_gym.emulator.review.audit import AuditedNetwork
from netarena_gym.emulator.review.classes import AuditLayout
from netarena_gym.emulator.review.footprint import AddressesInUse, is_a_local_route, is_for_own_traffic, may_alter_nat
from netarena_gym.emulator.review.results import Review
from netarena_gym.emulator.review.reviewer import NodeChange, Reviewer
from netarena_gym.emulator.review.watch import AttemptWatch
from netarena_gym.emulator.scope import Scope
from netarena_gym.emulator.service import LabService
from netarena_gym.emulator.watch import MAX_CHANGES, ChangeWatch
from netarena_gym.netmodel.flows import Flow
from netarena_gym.sandbox.monitor import RefusedError


class ReviewedService(LabService):
    """A lab service that keeps copies of the network, at its start and healthy, and builds each when it is needed."""

    watch_type = AttemptWatch
    _plan: Mapping[str, Any]
    _reference: Mapping[str, Any]
    _nat: Sequence[Sequence[str | None]]
    _change: NodeChange
    """The latest change."""
    _addresses: AddressesInUse | None
    """The addresses after that change, for as long as there is a scope."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[str, Network] = {}
        self._reviews: list[Review] = []
        self._wasted = 0
        self._reviewer: Reviewer | None = None
        self._permitted: set[str] = set()
        """What could not be judged, and is let through because the task's own commands use it."""
        self._sysctls: set[str] = set()
        self._is_prepared = False

    def load(self, **plan: Any) -> Any:
        """Build a network in place of the last one, and return its state.

        `plan["reference"]` is from `lab.reference()`.
        """
        self._reference, self._nat, self._plan = plan.pop("reference"), plan.pop("nat"), plan
        self._reviewer, self._permitted, self._sysctls, self._is_prepared = None, set(), set(), False
        return super().load(**plan)

    def _build(self, *arguments: Any, **plan: Any) -> None:
        """Build a network, and close the last one's copies with it. The kernel removes them while the probe runs."""
        super()._build(*arguments, **plan)
        while self._copies:
            self._copies.popitem()[1].close()

    def prepare(self, preparations: Sequence[Sequence[str]], solution: Sequence[Sequence[str]]) -> dict[str, Any]:
        """Run a scenario's commands, each with its node, on the network and its copies. Its solution heals one copy.

        Returns:
            The `failure` of a preparation, or else the network's `state`, its `review`, and the number of `settings`
            that the solution changes, which is None if it does not make every flow hold.
        """
        self._is_prepared = True
        for network in (self._copy("start"), self._copy("healthy"), self._network):
            self._shell.reset(self._plan["files"])
            for node, command in preparations:
                if failure := self._run_unjudged(network, node, f"set -e\n{command}"):
                    return {"failure": f"`{node}: {command}`: {failure}"}
            for node, command in solution if network is self._copies["healthy"] else ():
                self._run_unjudged(network, node, command)
        reviewer = self._begin_review()
        self._note_ports(reviewer)
        settings = reviewer.settings_to_repair() if self._is_healthy(self._copies["healthy"]) else None
        return {"state": self.failing(), "review": reviewer.review(self._reach, None, False), "settings": settings}

    def run(self, node: str, script: str, seconds: float, allowance: int, look_only: bool) -> dict[str, Any]:
        """Run a script on a node, and return the fields of a `CommandResult` with a review of each change."""
        self._reviews, self._wasted = [], 0
        reply = super().run(node, script, seconds, allowance, look_only)
        assert isinstance(self._watch, AttemptWatch)
        return reply | {"reviews": self._reviews, "wasted": self._wasted + len(self._watch.fruitless)}

    def changed_groups(self) -> list[tuple[str, str]]:
        """Return each group of settings that differs from the start, with its node."""
        return self._reviewer.changed_groups() if self._reviewer else []

    def _vet(self, node: str, change: Change) -> None:
        """Raise `RefusedError` for a change that a review could not judge, or that adds too many firewall rules."""
        reviewer = self._begin_review()
        reviewer.read_start([node])
        if problems := [each for each in refusals.unjudgeable(change) if each not in self._permitted]:
            raise RefusedError(f"the grader cannot judge the effect of {problems[0]}")
        refusals.limit_firewall(change, *reviewer.firewall_sizes(node))

    def _grade(self, node: str, subjects: set[Subject]) -> Any:
        """Probe after a change to these parts of a node, store a review of it, and return the failing flows."""
        reviewer = self._begin_review()
        change = self._change = reviewer.note_change(node)
        self._wasted += change.is_wasted
        self._note_ports(reviewer)
        # Filters, and the sysctls of a node's own traffic, leave the scope valid.
        if not may_alter_nat(change.entries, change.now):
            subjects = subjects - {Subject.FIREWALL}
        if change.entries and all(map(is_for_own_traffic, change.entries)):
            subjects = subjects - {Subject.SYSCTL}
        if any(map(is_a_local_route, change.entries)):
            self._scope = None
        self._addresses = None
        state = super()._grade(node, subjects)
        symptoms_gone = not state and self._reference["is_repair"]
        with room_in_the_arp_table(self._home.netlink):
            self._reviews.append(reviewer.review(self._reach, self._addresses, symptoms_gone))
        return state

    def _flows_affected(self, node: str, scope: Scope) -> set[int]:
        """Return the flows that can cross a node, and that what has changed there can apply to."""
        self._addresses = AddressesInUse(self._network.namespaces, self._nat)
        if self._addresses.has_duplicates:
            return set(range(len(scope.flows)))
        flows = {number: scope.flows[number] for number in scope.affected_by(node)}
        return self._addresses.flows_affected(node, self._change.entries, self._change.now, flows)

    def _note_ports(self, reviewer: Reviewer) -> None:
        """Have the probe try the ports that the rules tell apart."""
        ports = reviewer.ports_told_apart(from_the_start=self._is_prepared)
        self._probe.try_ports(ports)
        self._probe.tries_every_style |= any(source_port for _, source_port, _ in ports)

    def _reach(self, node: str) -> Callable[[str, str], bool]:
        """Return a test of whether the traffic between two nodes can cross `node`."""
        return self._scope.reach(node) if self._scope else lambda source, target: True

    def _begin_review(self) -> Reviewer:
        """Return the episode's reviewer. The first call makes it, which builds the healthy form of faulty nodes."""
        if self._reviewer is None:
            live = AuditedNetwork(
                self._network, self._barrier, self._probe.await_delivery, self._probe.discard_arrivals
            )
            start, healthy = (functools.partial(self._audited_copy, name) for name in ("start", "healthy"))
            layout = AuditLayout(self._plan["segments"], self._reference["outside"])
            if not (healthy_nodes := self._copies.get("healthy")):
                healthy_nodes = self._copies["healthy nodes"] = self._network.copy_apart(self._reference["healthy"])
            self._reviewer = Reviewer(live, start, healthy, healthy_nodes, layout, self._reference, self._sysctls)
        return self._reviewer

    def _audited_copy(self, name: str) -> AuditedNetwork:
        """Return the copy that `_copy()` builds or keeps, in the form that an audit takes."""
        return AuditedNetwork(self._copy(name), self._barrier, self._barrier.wait)

    def _copy(self, name: str) -> Network:
        """Return the copy of the network at its `start`, or when `healthy`, and build it on first use."""
        if name not in self._copies:
            nodes = {**self._plan["nodes"], **(self._reference["healthy"] if name == "healthy" else {})}
            self._copies[name] = Network(nodes, self._plan["segments"], self._spares.take)
        return self._copies[name]

    def _run_unjudged(self, network: Network, node: str, script: str) -> str:
        """Run one of the task's own commands, permit what it uses, and return its output if it fails."""

        def permit(change: Change) -> None:
            """Let the agent use what this change uses, and note the sysctl to read or the node that is shaped."""
            self._permitted.update(refusals.unjudgeable(change))
            if change.subject is Subject.SYSCTL and "/conf/" not in (path := refusals.sysctl_path(change)):
                self._sysctls.add(path)
            if change.subject is Subject.QDISC and network is self._network:
                self._probe.shaped_nodes.add(node)
                self._probe.may_be_throttled = True

        watch = ChangeWatch(MAX_CHANGES, False, lambda _: network.await_links(node))
        watch.vet = permit
        descriptor = network.namespaces[node].descriptor
        result = self._shell.run(script, node=node, network=descriptor, seconds=ACTION_SECONDS, monitor=watch)
        watch.finish()
        return result.output.strip() if result.failed else ""

    def _is_healthy(self, network: Network) -> bool:
        """Probe a copy of the network, and return whether every listed flow holds in it."""
        flows = [Flow(*flow) for flow in self._plan["flows"]]
        with contextlib.closing(Probe(network, flows, self._packets, self._barrier, set())) as probe:
            probe.shaped_nodes = set(self._probe.shaped_nodes)
            return not probe.failing()
