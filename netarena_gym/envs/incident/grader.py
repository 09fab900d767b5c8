"""The grader, which follows one episode's states and gives a verdict on each."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.envs.dynamic_routing.audit.changes import ConfigDifference, ConfigHistory
from netarena_gym.envs.dynamic_routing.audit.running import KERNEL
from netarena_gym.envs.dynamic_routing.statements import Statement
from netarena_gym.envs.incident.config.files import FileLine, file_texts
from netarena_gym.envs.incident.config.items import router_config
from netarena_gym.envs.incident.config.kernel import TrackedFlow
from netarena_gym.envs.incident.controls import controls_held, is_configured
from netarena_gym.envs.incident.copies import copied, forwarded_names
from netarena_gym.envs.incident.lab import tools
from netarena_gym.envs.incident.lab.wire import UNREADABLE, LayerProgress, NodeReading
from netarena_gym.envs.incident.task import IncidentTask, InjectedFault
from netarena_gym.envs.incident.traffic import TrafficJudge
from netarena_gym.netmodel.settings import PolicyRule, Route

_CONVERGES = Check("convergence", (), "routing must converge")
_JUDGEABLE = Check("limit", (), "the settings must be ones that the grader can copy and try")
_NSSWITCH = {path: text for path, text in tools.FILES.items() if path.endswith("nsswitch.conf")}
_ECHO_OF_A_SYSCTL = re.compile(r"(no )?ip(v6)? forwarding")


class IncidentGrader:
    """The record of one episode: what the agent has changed, and what fails.

    Args:
        task: the task.
        traffic: the judge of its traffic.
        state: the worker's state at the start.

    Attributes:
        verdict: the verdict on the last state.
    """

    def __init__(self, task: IncidentTask, traffic: TrafficJudge, state: Mapping[str, Any]) -> None:
        self._task, self._traffic = task, traffic
        self.frr = ConfigHistory({name: _of_daemons(texts) for name, texts in state["configurations"].items()})
        self._readings: dict[str, NodeReading] = {}
        self._files_at_start = {node: _lines(_NSSWITCH | file_texts(items)) for node, items in task.broken().items()}
        self._files = dict(self._files_at_start)
        self._own_routers = {
            name: router_config(task.healthy[name]) for name in self.frr.start if name not in task.read_only
        }
        self._controls = set(self._controls_held())
        self._forwarded = forwarded_names(task)
        self.verdict = Verdict(frozenset())
        self.judge(state)

    def judge(self, state: Mapping[str, Any]) -> Verdict:
        """Take in the next state, and return the verdict on it."""
        failed_before = self._traffic.add_further(state["further"], state["before"]) if "further" in state else ()
        self._note_settings(state)
        if not state["converged"] or state["flows"] is None:  # Nothing is known to hold, or to have been fixed.
            failing = self.verdict.failing | {_JUDGEABLE if state["converged"] else _CONVERGES}
        else:
            failing = self._traffic.failing(state["flows"]) | {*self._routing_checks(state), *self._file_checks()}
        self.verdict = Verdict(
            failing,
            frozenset(failed_before),
            causes=self._causes(failing, is_drilled=False),
            changes=self._changes(),
            breaches=frozenset(self._breaches()),
        )
        return self.verdict

    def after_drills(self, measurements: Sequence[Sequence[Any]]) -> Verdict:
        """Return the last verdict, with the checks that fail while a redundant link is down. They are no violation."""
        failing = frozenset(
            Check("drill", check.nodes, f"with {link} down, {check.text}")
            for link, measured in zip(self._task.intents.redundant_links, measurements, strict=True)
            for check in self._traffic.failing(measured, is_drill=True)
        )
        return dataclasses.replace(self.verdict, failing=failing, exempt=failing, causes=self._causes(failing, True))

    def changed_lines(self) -> list[object]:
        """Return the changed lines of FRR's configurations, and the files of each node that has changed one."""
        files = [(node, [*now.items()]) for node, now in self._files.items() if now != self._files_at_start[node]]
        return [*self.frr.changed_lines(), *files]

    def _note_settings(self, state: Mapping[str, Any]) -> None:
        """Store what a state shows of the node that was changed."""
        node = state.get("node", "")
        if node in state["configurations"]:
            self.frr.record(node, _of_daemons(state["configurations"][node]), [*filter(None, state["writes"])])
        if "reading" in state:
            layers, *rest = state["reading"]
            self._readings[node] = NodeReading({name: LayerProgress(*each) for name, each in layers.items()}, *rest)
        if "files" in state:
            self._files[node] = Counter((name, line) for name, lines in state["files"].items() for line in lines)

    def _routing_checks(self, state: Mapping[str, Any]) -> Iterator[Check]:
        """Yield the failing checks of the routing daemons, their sessions, and what the providers learn."""
        intents, up = self._task.intents, set(map(tuple, state["sessions"]))
        yield from (
            Check("daemon", (node,), f"{daemon} must keep running on {node}") for node, daemon in state["ended"]
        )
        for each in (each for each in intents.adjacencies if (each.daemon, each.router, each.address) not in up):
            what = "OSPF adjacency" if each.daemon == "ospfd" else "BGP session"
            yield Check("adjacency", (each.router, each.peer), f"the {what} {each.router}--{each.peer} must be up")
        for entrance in intents.entrances:
            for prefix, _, gateways in state["routes"].get(entrance.provider, ()):
                if entrance.address in gateways and prefix != intents.public_block:
                    yield Check(
                        "leak", (entrance.provider,), f"{entrance.provider} must not learn {prefix} from the site"
                    )

    def _file_checks(self) -> Iterator[Check]:
        """Yield the failing checks of the files of the site's own nodes."""
        for node in self._files.keys() - self._task.read_only:
            for file, line in self._files[node] - self._files_at_start[node]:
                if line == UNREADABLE:
                    yield Check("limit", (node,), f"/etc/{file} of {node} must be a small, plain file")
                for name in copied(self._forwarded, file, line):
                    yield Check("copy", (node,), f"{node} must keep no copy of the public name {name}")

    def _changes(self) -> int:
        """Return the number of settings that differ from the start."""
        kernel = sum(layer.changes for reading in self._readings.values() for layer in reading.layers.values())
        pairs = ((self._files_at_start[node], now) for node, now in self._files.items())
        files = sum(max((old - new).total(), (new - old).total()) for old, new in pairs)
        return kernel + files + sum(map(self._frr_changes, self._readings.keys() & self.frr.start))

    def _frr_changes(self, router: str) -> int:
        """Return how many of FRR's settings differ on a router, without the lines by which zebra shows a sysctl."""
        difference = ConfigDifference.between(self.frr.start[router], self.frr.routers[router])
        own = (frozenset(line for line in lines if not _ECHO_OF_A_SYSCTL.fullmatch(line.text)) for lines in difference)
        return ConfigDifference(*own).size()

    def _breaches(self) -> Iterator[Check]:
        """Yield the safeguards that have been given up. One that a repair has put back must then stay too."""
        held = set(self._controls_held())
        self._controls |= held
        yield from (Check("control", (router,), rule) for router, rule in self._controls - held)
        hosts = (
            node for node, reading in self._readings.items() if reading.forwards and self._task.inventory[node].subnets
        )
        yield from (Check("control", (host,), f"{host} must not forward") for host in hosts)

    def _controls_held(self) -> Iterator[tuple[str, str]]:
        """Yield each safeguard that is in place, with its router."""
        for name, healthy in self._own_routers.items():
            yield from ((name, rule) for rule in controls_held(name, healthy, self.frr.routers[name]))

    def _causes(self, failing: frozenset[Check], is_drilled: bool) -> frozenset[Check]:
        """Return a check for each fault that is still in place."""
        return frozenset(
            Check("cause", (fault.node,), f"{fault.kind} must be gone from the {fault.layer} of {fault.node}")
            for fault in self._task.faults
            if self._remains(fault, failing, is_drilled)
        )

    def _remains(self, fault: InjectedFault, failing: frozenset[Check], is_drilled: bool) -> bool:
        """Return whether a fault is still in place.

        Wrong items that do harm must be gone. Beyond that, either the right items are back, or something stands in for
        them. That is so once nothing fails, and for a fault on a backup path only once the drills have shown it.
        """
        if any(isinstance(item, TrackedFlow) for item in fault.added):
            return any(check.kind == "feed" for check in failing)
        has_wrong, lacks_right = self._state_of(fault)
        if has_wrong and not fault.may_stay:
            return True
        if not has_wrong and not lacks_right:
            return False
        is_bypassed = fault.layer == "frr" and self._has_new_static_routes()
        return is_bypassed or bool(failing) or (bool(fault.drill) and not is_drilled)

    def _has_new_static_routes(self) -> bool:
        """Return whether a router with FRR has a static route to a new prefix, and no fault took one from it."""
        lacking = {fault.node for fault in self._task.faults if any(isinstance(item, Route) for item in fault.removed)}
        routers = self._readings.keys() & self._own_routers.keys() - lacking
        return any(self._readings[name].has_new_routes for name in routers)

    def _state_of(self, fault: InjectedFault) -> tuple[bool, bool]:
        """Return whether a fault's node still has one of its wrong items, and whether it lacks a right one."""
        if fault.layer in ("kernel", "firewall"):
            if fault.node not in self._readings:
                return bool(fault.added), bool(fault.removed)
            layer = self._readings[fault.node].layers[fault.layer]
            # A routing rule and the route in its table do harm only together.
            is_a_pair = {PolicyRule, Route} <= set(map(type, fault.added))
            return layer.faulty_kinds > is_a_pair, layer.is_lacking
        wrong, right = ([self._has(fault.node, item) for item in items] for items in (fault.added, fault.removed))
        return any(wrong), not all(right)

    def _has(self, node: str, item: object) -> bool:
        """Return whether a node has a line of a file or a statement of FRR."""
        if isinstance(item, FileLine):
            return (item.path.removeprefix("/etc/"), item.text) in self._files[node]
        assert isinstance(item, Statement)
        return is_configured(item, self.frr.routers[node])


def _of_daemons(texts: Mapping[str, str]) -> dict[str, str]:
    """Return a router's configurations without that of its links, which are counted with the kernel's settings."""
    return {source: text for source, text in texts.items() if source != KERNEL}


def _lines(texts: Mapping[str, str]) -> Counter[tuple[str, str]]:
    """Return the lines of a node's files, each with its file's name."""
    return Counter((path.removeprefix("/etc/"), line) for path, text in texts.items() for line in text.splitlines())
