"""The ticket: a few of the checks that fail at the start, in the words of the people who have noticed."""

import random
from collections.abc import Iterable
from typing import NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.envs.k8s_incident.grading.access import NEW_POD
from netarena_gym.envs.k8s_incident.grading.checks import ClusterCheck
from netarena_gym.envs.k8s_incident.grading.traffic import intended_routes
from netarena_gym.envs.k8s_incident.simulator import ClusterSimulator
from netarena_gym.envs.k8s_incident.task import ClusterSite, K8sIncidentTask

_GUESSES = (
    *("Is DNS broken again?", "I bet that it is a network policy.", "Perhaps the last release is bad."),
    *("It worked last week.", "Is the database down?", "We have changed nothing.", "", ""),
)
_URGENCY = ("stray", "call", "replicas", "service", "misroute", "hole", "blocked", "lookup", "naming")
"""The kinds of check, in the order in which they are noticed."""
_BEFORE_A_DRAIN = (
    "The platform team: The nodes are drained tonight, which restarts every Pod. A new Pod of one of your workloads "
    "logged errors in our rehearsal. Please make sure that nothing will break."
)


class TicketEntry(NamedTuple):
    """One complaint, with what it takes to reproduce it."""

    text: str
    chain: tuple[str, ...] = ()
    """The Deployments from the one that is complained of down to the one where the trouble shows."""
    check: ClusterCheck | None = None


def ticket(task: K8sIncidentTask, failing: Iterable[Check]) -> list[TicketEntry]:
    """Choose and word the complaints. They need not cover the faults."""
    rng, site = random.Random(task.ticket_seed), task.site
    checks = sorted((each for each in failing if isinstance(each, ClusterCheck)), key=lambda check: check.text)
    quiet = [fault for fault in task.faults if fault.kind in task.unreported]
    unnoticed = {check.nodes for check in ClusterSimulator(site).failing_with(quiet)} if quiet else set()
    writer = _TicketWriter(rng, site, task.level, checks)
    noticeable = [check for check in rng.sample(checks, len(checks)) if check.kind in _URGENCY]
    noticeable.sort(key=lambda check: (check.nodes in unnoticed, writer.rank(check)))
    chosen = noticeable[:1]
    if task.level == 3 and rng.random() < 0.4:
        others = (e for e in noticeable if e.nodes not in unnoticed and set(e.nodes).isdisjoint(chosen[0].nodes))
        chosen += [check for check in others if check.kind == "hole" or chosen[0].kind == "hole"][:1]
    entries = [writer.worded(check) for check in chosen]
    if denied := task.denied:
        entries.append(writer.cannot_connect(ClusterCheck("blocked", (denied.source, denied.target), "", denied.port)))
    entries += [TicketEntry(_BEFORE_A_DRAIN)] * (not chosen and bool(task.faults))
    return rng.sample(entries, len(entries))


class _TicketWriter:
    """Words the failing checks of one task. Above level 1, complaints come from further away and say less."""

    def __init__(self, rng: random.Random, site: ClusterSite, level: int, failing: list[ClusterCheck]) -> None:
        self._rng, self._site, self._level = rng, site, level
        self._outages = {(check.nodes, check.variable) for check in failing if check.kind == "outage"}
        self._down = {check.nodes[0] for check in failing if check.kind in ("replicas", "service")}
        self._behind: dict[str, set[str]] = {}
        for entry, backends in intended_routes(site).items():
            self._behind.setdefault(entry.service, set()).update(key for key, _ in backends)

    def rank(self, check: ClusterCheck) -> float:
        """Return how late a failing check is noticed. Occasional calls, idle ports and unlikely sources come later."""
        if check.variable:
            return _URGENCY.index(check.kind) + 0.5 * self._is_occasional(check) + 2 * (check.nodes[0] in self._down)
        is_plain = all(key in self._site.programs for key in check.nodes)
        return _URGENCY.index(check.kind) + 0.3 * (not is_plain) + 0.4 * (not check.port)

    def worded(self, check: ClusterCheck) -> TicketEntry:
        """Return the complaint about one failing check."""
        if check.kind in ("stray", "call"):
            return self._of_call(check)
        if check.kind == "blocked":
            return self.cannot_connect(check)
        source, target = self._name(check.nodes[0]), self._name(check.nodes[-1])
        port = f" on port {check.port}" if check.port else ""
        sure = f"A scan from {source} reached {target}{port}. Is that intended?"
        ours = next((key for key in reversed(check.nodes) if self._site.is_ours(key) and not key[0].isdigit()), source)
        vague = f"The flow logs of the namespace {ours.partition('/')[0]} have connections that we cannot explain."
        texts = {
            "hole": f"Security: {sure if self._level == 1 else vague}",
            "replicas": f"Monitoring: {source} has less capacity than it should.",
            "service": f"Monitoring: Some Pods of {source} get no requests.",
            "misroute": f"Monitoring: The load on {source} is lower than usual.",
            "lookup": f"A developer: {target} does not resolve to the right address in the cluster.",
            "naming": f"An auditor: {source} does not find its dependencies as the design says.",
        }
        return TicketEntry(texts[check.kind], check.nodes[:1], check)

    def cannot_connect(self, check: ClusterCheck) -> TicketEntry:
        """Return a complaint that names both ends, as those about denied traffic do too."""
        source, target = map(self._name, check.nodes)
        who = f"The team of {source}" if check.nodes[0] in self._site.programs else f"A user at {source}"
        text = f"{who}: We cannot connect to {target}{f' on port {check.port}' if check.port else ''}. {self._guess()}"
        return TicketEntry(text.rstrip(), check.nodes[:1], check)

    def _of_call(self, check: ClusterCheck) -> TicketEntry:
        """Return the complaint of those whose requests fail, some hops above the call that does."""
        chain, programs = [check.nodes[0]], self._site.programs
        stable = programs[chain[0]].canary_of or chain[0]
        tracks = [key for key, program in programs.items() if stable in (key, program.canary_of)]
        is_total = all(((key, check.nodes[1]), check.variable) in self._outages for key in tracks)
        if self._is_occasional(check):
            served = self._site.programs.get(check.nodes[1])
            if check.kind == "call" and is_total and served and served.listens and self._rng.random() < 0.5:
                return self.cannot_connect(
                    ClusterCheck(check.kind, check.nodes, "", served.listens[0].container_port, check.variable)
                )
            return TicketEntry(
                f"The team of {self._name(chain[0])}: Last night's run went wrong. {self._guess()}".rstrip(),
                (*chain,),
                check,
            )
        for _ in range(self._rng.randint(0, 1) if self._level == 1 else len(self._site.programs)):
            if chain[0] in self._down or not (
                callers := [key for key in self._callers_of(chain[0]) if key not in chain]
            ):
                break
            chain.insert(0, self._rng.choice(callers))
        name, has_port = self._name(chain[0]), self._site.programs[chain[0]].listens
        symptom = f"{'' if is_total else 'often '}answers 503" if has_port else "does not get its work done"
        symptom = "gives errors, or answers that do not look like ours" if check.kind == "stray" else symptom
        return TicketEntry(f"Support: {name} {symptom}. {self._guess()}".rstrip(), (*chain,), check)

    def _callers_of(self, key: str) -> list[str]:
        """Return our stable Deployments that get requests, and call a Deployment for each of their requests."""
        return [
            caller
            for caller, program in sorted(self._site.programs.items())
            if not program.canary_of and caller not in self._down and self._site.is_ours(caller)
            if any(key in self._behind.get(call.target, ()) and not call.is_occasional for call in program.calls)
        ]

    def _is_occasional(self, check: ClusterCheck) -> bool:
        """Return whether a check is on an occasional call."""
        return any(e.is_occasional and e.variable == check.variable for e in self._site.programs[check.nodes[0]].calls)

    def _name(self, key: str) -> str:
        """Return what people call a workload, a host or an outside range. They take a canary for its workload."""
        if key.endswith(NEW_POD):
            return f"a test Pod in {key.partition('/')[0]}"
        if program := self._site.programs.get(key):
            return self._site.label(program.canary_of or key)
        return "the Internet" if key == "0.0.0.0/0" else key if key[0].isdigit() else self._site.label(key)

    def _guess(self) -> str:
        """Return what a person takes the cause to be, which may be anything."""
        return self._rng.choice(_GUESSES)
