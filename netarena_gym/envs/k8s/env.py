"""The Gymnasium environment `NetArena/K8sPolicy-v0`."""

import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.diagram import Diagram, Vertex
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.strict import StrictRules
from netarena_gym.core.world import Command, World
from netarena_gym.envs.k8s import prompt
from netarena_gym.envs.k8s.actions import parse_commands
from netarena_gym.envs.k8s.apps.boutique import boutique
from netarena_gym.envs.k8s.apps.generated import generated_app
from netarena_gym.envs.k8s.faults import CATALOG, V0_KINDS
from netarena_gym.envs.k8s.generator import candidates
from netarena_gym.envs.k8s.grader import SERVICE, Finding, K8sGrader, PortsCheck
from netarena_gym.envs.k8s.model.application import Application, with_dns
from netarena_gym.envs.k8s.model.manifests import read_manifests
from netarena_gym.envs.k8s.options import MAX_SERVICES, K8sOptions
from netarena_gym.envs.k8s.oracle import plan, solve
from netarena_gym.envs.k8s.symptoms import SymptomFormatter
from netarena_gym.envs.k8s.task import K8sTask

if TYPE_CHECKING:
    from netarena_gym.envs.k8s.world import K8sWorld

_SERVICES_AT_LEVEL = {1: (5, 10), 2: (7, 13), 3: (9, 16)}


class K8sEnv(NetArenaEnv[K8sTask, K8sOptions]):
    """An application's NetworkPolicies or Services are wrong, and the agent fixes them with kubectl.

    Args:
        app: `"generated"`, or `"boutique"` for the shape of the Online Boutique.
        services: the size of a generated application, from 5 to 120.
        manifests: a file, a folder or a list of them, to play on your own application. It is read once.
    """

    task_type = K8sTask
    options_type = K8sOptions
    catalog = CATALOG
    action_format = prompt.ACTION_FORMAT
    idle_action = "kubectl get networkpolicy"

    _cluster: "K8sWorld"
    _reported: str
    """The symptoms as the agent last saw them."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._own_apps: dict[tuple[Path, ...], Application] = {}
        super().__init__(*arguments, **options)

    def _candidates(self, rng: random.Random, level: int, options: K8sOptions) -> Iterator[K8sTask]:
        """Yield tasks of this level, on the user's application, the Online Boutique or generated ones."""

        def sample_app() -> Application:
            """Return the user's application, the boutique, or a newly generated one, as the options say."""
            if options.manifests:
                return self._own_app(options.manifests)
            if options.app == "boutique":
                return boutique()
            return generated_app(rng, options.services or rng.randint(*_SERVICES_AT_LEVEL[level]))

        return candidates(rng, level, options.kinds or V0_KINDS, sample_app, options.split)

    def _own_app(self, paths: tuple[Path, ...]) -> Application:
        """Return the application in the user's manifests, with DNS added. The files are read once."""
        if paths not in self._own_apps:
            app = read_manifests(paths, for_server=True)
            if (count := len(app.workloads)) > MAX_SERVICES:
                raise ValueError(f"the manifests hold {count} workloads; at most {MAX_SERVICES} can be played")
            single = tuple(workload.but(replicas=1) for workload in app.workloads)  # Each is played as one Pod.
            self._own_apps[paths] = with_dns(app.but(workloads=single))
        return self._own_apps[paths]

    def _make_world(self) -> World[K8sTask]:
        """Start the emulator that runs the agent's commands."""
        from netarena_gym.envs.k8s.world import K8sWorld  # Late: generating a task needs no Kubernetes client.

        self._cluster = K8sWorld()
        return self._cluster

    def _parse(self, text: str) -> list[Command]:
        """Return the commands in one piece of a reply."""
        return parse_commands(text)

    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation, which is the agent's whole prompt."""
        app, self._reported = self.task.app, self._symptoms(verdict)
        return prompt.brief(app.home, len(app.namespaces), self.max_steps, self._reported, self._strict_text)

    def _strict_rules(self, task: K8sTask) -> StrictRules:
        """Return what `strict=True` demands in a task."""
        return self._cluster.strict.rules

    def _status(self, before: Verdict, after: Verdict) -> str:
        """Return the symptoms if they have changed, and remember them as the last that the agent saw."""
        if not after.failing:
            return "All traffic is now as it is meant to be."
        if after is before:
            return ""
        last, self._reported = self._reported, self._symptoms(after)
        return "The symptoms are unchanged." if last == self._reported else f"Symptoms now:\n{self._reported}"

    def _solve(self) -> list[str]:
        """Return the oracle's actions, which follow the symptoms to each fault and fix it."""
        return solve(self._grader)

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the oracle's actions with their reasons, varied by `rng`."""
        return plan(self._grader, rng)

    def _describe(self, checks: frozenset[Check]) -> list[str]:
        """Word the failing checks as lines, with the pairs that are wrong in the same way grouped."""
        return self._formatter.lines(self._findings(checks))

    def _vertices_of(self, nodes: Sequence[str]) -> set[str]:
        """Return the names of a check's workloads and outside ranges. A Service stands for the workloads behind it."""
        if nodes[0] == SERVICE:
            behind = [pod for routes in self._grader.backends[nodes[1]].values() for pod, _ in routes]
            nodes = [*behind, *self._grader.inventory.workloads.keys() & nodes]
        return set(map(self._formatter.name, nodes))

    def _diagram(self, verdict: Verdict) -> Diagram:
        """Return the workloads and their calls, with those in a failing check marked."""
        app, formatter = self.task.app, self._formatter
        troubled = {name for check in verdict.failing if check.nodes for name in self._vertices_of(check.nodes)}
        names = [formatter.name(w.key) for w in app.workloads]
        vertices = [Vertex(name=name, role="leaf", broken=name in troubled) for name in names]
        groups = {w.namespace: Vertex(name=f"{w.namespace}/", role="group") for w in app.workloads}
        calls = self._calls()
        linked = {name for call in calls for name in call}
        loose = [w for w in app.workloads if formatter.name(w.key) not in linked]
        edges = [*calls, *((groups[w.namespace].name, formatter.name(w.key)) for w in loose)]
        vertices += [groups[namespace] for namespace in dict.fromkeys(w.namespace for w in loose)]
        return Diagram(vertices=tuple(vertices), edges=tuple(edges), caption=self._symptoms(verdict))

    def _overview(self, verdict: Verdict) -> str:
        """Return each workload with those that it calls, and then the symptoms, as text."""
        callees: dict[str, list[str]] = {self._formatter.name(w.key): [] for w in self.task.app.workloads}
        for caller, callee in self._calls():
            callees[caller].append(callee)
        lines = [f"  {name} -> {', '.join(called)}" if called else f"  {name}" for name, called in callees.items()]
        return "\n".join([f"Namespace {self.task.app.home}:", *lines, "Symptoms:", self._symptoms(verdict) or "none"])

    def _calls(self) -> list[tuple[str, str]]:
        """Return each caller and callee by name: a caller has the address of the callee's Service in a variable."""
        app, name = self.task.app, self._formatter.name
        served = {(s.namespace, s.name): self._grader.inventory.selected_by(s) for s in app.services}
        addresses = ((w, address.rpartition("//")[2]) for w in app.workloads for address in w.env.values())
        hosts = ((w, re.split(r"[.:/]", address)[0]) for w, address in addresses)
        return [(name(w.key), name(callee.key)) for w, host in hosts for callee in served.get((w.namespace, host), ())]

    @property
    def _grader(self) -> K8sGrader:
        """The grader of the task that is loaded."""
        return self._cluster.grader

    @property
    def _formatter(self) -> SymptomFormatter:
        """A new formatter of the loaded task's symptoms."""
        return SymptomFormatter(self._grader)

    def _findings(self, checks: frozenset[Check]) -> list[Finding]:
        """Return what is wrong behind each check: a source, a destination, and the ports wrongly open or blocked."""
        return [check.finding for check in checks if isinstance(check, PortsCheck)]

    def _symptoms(self, verdict: Verdict) -> str:
        """Return the list of symptoms that the agent is shown for a verdict."""
        return self._formatter.report(self._findings(verdict.failing))
