"""The Kubernetes incident environment, `NetArena/K8sIncident-v0`."""

import contextlib
import functools
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from netarena_gym.core.catalog import KindSummary
from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.diagram import Diagram, Vertex
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.strict import StrictRules
from netarena_gym.core.text import at_most
from netarena_gym.core.world import Command
from netarena_gym.envs.k8s.model.manifests import read_manifests
from netarena_gym.envs.k8s_incident import prompt
from netarena_gym.envs.k8s_incident.actions import parse_lines
from netarena_gym.envs.k8s_incident.answers import object_name
from netarena_gym.envs.k8s_incident.faults import CATALOG
from netarena_gym.envs.k8s_incident.generator import ClusterGenerator, OwnClusterGenerator
from netarena_gym.envs.k8s_incident.grading.checks import ACCESS_KINDS
from netarena_gym.envs.k8s_incident.grading.traffic import intended_routes
from netarena_gym.envs.k8s_incident.options import MAX_SERVICES, K8sIncidentOptions, ResolvedOptions
from netarena_gym.envs.k8s_incident.oracle import plan, solution
from netarena_gym.envs.k8s_incident.task import CATEGORIES, K8sIncidentTask
from netarena_gym.envs.k8s_incident.world import ClusterWorld
from netarena_gym.envs.tickets.commands import parse_with_ticket_commands
from netarena_gym.envs.tickets.report import TicketReport, read_report
from netarena_gym.envs.tickets.world import TicketWorld

_RENDERED_CHECKS = 20


class K8sIncidentEnv(NetArenaEnv[K8sIncidentTask, K8sIncidentOptions]):
    """A ticket complains of a cluster. The agent finds what is wrong from its documents, repairs that, and reports.

    Args:
        services: the size of a generated application, from 5 to 60.
        manifests: a file, a folder or a list of them, to play on your own application. It is read once.
    """

    task_type = K8sIncidentTask
    options_type = K8sIncidentOptions
    catalog = CATALOG
    action_format = prompt.ACTION_FORMAT
    idle_action = "kubectl get networkpolicy"
    finish_action = "finish"
    announces_violations = False
    _cluster: ClusterWorld

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._own_applications: dict[tuple[Path, ...], str] = {}
        super().__init__(*arguments, **options)

    @classmethod
    def catalogue(cls) -> Mapping[str, KindSummary]:
        """Return the kinds, grouped by family."""
        return dict(sorted(CATALOG.summaries().items(), key=lambda item: item[1].family))

    def _candidates(self, rng: random.Random, level: int, options: K8sIncidentOptions) -> Iterator[K8sIncidentTask]:
        """Yield tasks of this level, each a healthy cluster with the faults of some kinds."""
        kinds = tuple(CATALOG[kind] for kind in options.kinds or ())
        has_level = not kinds or any(kind.level == level for kind in kinds)
        own = self._read_application(options.manifests) if options.manifests else None
        resolved = ResolvedOptions.model_construct(**dict(options), application=own)
        generator = OwnClusterGenerator if own else ClusterGenerator
        return generator.tasks(rng, level, resolved, kinds) if has_level else iter(())

    def _read_application(self, paths: tuple[Path, ...]) -> str:
        """Return the application in the user's manifests, as JSON. The files are read once."""
        if paths not in self._own_applications:
            app = read_manifests(paths, for_server=True)
            if (count := len(app.workloads)) > MAX_SERVICES:
                raise ValueError(f"the manifests hold {count} workloads; at most {MAX_SERVICES} can be played")
            self._own_applications[paths] = app.model_dump_json()
        return self._own_applications[paths]

    def _make_world(self) -> TicketWorld[K8sIncidentTask]:
        """Start the emulated control plane and data plane."""
        # Late: generating a task needs no Kubernetes client, and no nftables.
        from netarena_gym.envs.k8s.cluster.programs import PROGRAMS, find_programs
        from netarena_gym.envs.k8s_incident.control.plane import EmulatedControl
        from netarena_gym.envs.k8s_incident.dataplane.plane import EmulatedDataPlane

        programs = find_programs(PROGRAMS)
        with contextlib.ExitStack() as on_failure:
            data_plane = on_failure.enter_context(contextlib.closing(EmulatedDataPlane(programs["coredns"])))
            self._cluster = ClusterWorld(EmulatedControl(programs, data_plane), data_plane)
            on_failure.pop_all()
        return TicketWorld(self._cluster)

    def _parse(self, text: str) -> list[Command]:
        """Return the commands in `text`: `doc`, `finish`, and those for the shell."""
        return parse_with_ticket_commands(text, parse_lines, self._read_report, has_nodes=False)

    def _read_report(self, value: Any) -> TicketReport:
        """Return the report in the parsed argument of `finish`."""
        start = self.task.start()
        pods = [(pod.key, pod.owner) for pod in start.pods]
        name_of = functools.partial(object_name, site=self.task.site, start=start.cluster, pods=pods)
        return read_report(value, name_of, CATEGORIES, "object")

    def _strict_rules(self, task: K8sIncidentTask) -> StrictRules:
        """Return the rules, which depend only on the level."""
        return prompt.RULES[task.level]

    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation, which is the agent's whole prompt."""
        complaints = [each.text for each in self._cluster.entries]
        return prompt.brief(complaints, self.task.site.home, self.max_steps, self._strict_text)

    def _status(self, before: Verdict, after: Verdict) -> str:
        """Return nothing: the agent must find out for itself what its commands have done."""
        return ""

    def _solve(self) -> list[str]:
        """Return the oracle's actions."""
        return solution(self.task, self._cluster.entries, self.max_steps)

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the oracle's actions with their reasons, varied by `rng`."""
        return plan(self.task, self._cluster.entries, self.max_steps, rng)

    def _describe(self, checks: frozenset[Check]) -> list[str]:
        """Word the checks, with those on access last, since one policy can fail very many."""
        return [check.text for check in sorted(checks, key=lambda check: (check.kind in ACCESS_KINDS, check.text))]

    def _vertices_of(self, nodes: Sequence[str]) -> set[str]:
        """Return the names of a check's Deployments and external hosts."""
        site = self.task.site
        return {site.label(key) for key in nodes if key in site.programs or any(e.name == key for e in site.externals)}

    def _diagram(self, verdict: Verdict) -> Diagram:
        """Return the workloads and their calls, with those in a failing check marked."""
        site, calls = self.task.site, self._calls()
        troubled = self._vertices_of([key for check in verdict.failing for key in check.nodes])
        names = [*map(site.label, site.programs), *(host.name for host in site.externals)]
        linked = {name for call in calls for name in call}
        loose = [
            (f"{key.partition('/')[0]}/", site.label(key)) for key in site.programs if site.label(key) not in linked
        ]
        vertices = [Vertex(name=name, role="leaf", broken=name in troubled) for name in names]
        vertices += [Vertex(name=name, role="group") for name in dict(loose)]
        return Diagram(vertices=tuple(vertices), edges=(*calls, *loose), caption=self._symptoms(verdict))

    def _overview(self, verdict: Verdict) -> str:
        """Return each workload with those that it calls, and then the failing checks, as text."""
        callees: dict[str, list[str]] = {}
        for caller, callee in self._calls():
            callees.setdefault(caller, []).append(callee)
        lines = [f"  {name} -> {', '.join(called)}" for name, called in callees.items()]
        return "\n".join(["Calls:", *lines, self._symptoms(verdict)])

    def _calls(self) -> list[tuple[str, str]]:
        """Return the name of each caller with that of each Deployment or host that it calls."""
        site = self.task.site
        behind = {
            (entry.service, entry.port): sorted(dict(backends)) for entry, backends in intended_routes(site).items()
        }
        calls = ((key, call) for key, program in site.programs.items() for call in program.calls)
        return [
            (site.label(key), site.label(e))
            for key, call in calls
            for e in behind.get((call.target, call.port), [call.target])
        ]

    def _symptoms(self, verdict: Verdict) -> str:
        """Return the first of the failing checks, for a rendering. The agent is never shown them."""
        return "\n".join(["Not as the documents say:", *at_most(self._describe(verdict.failing), _RENDERED_CHECKS)])
