"""The verdict on each state of an incident's cluster."""

import dataclasses
from collections import Counter

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s_incident.backends import TrafficResults
from netarena_gym.envs.k8s_incident.grading.access import AccessIntent
from netarena_gym.envs.k8s_incident.grading.causes import CauseFinder
from netarena_gym.envs.k8s_incident.grading.settings import ClusterSetting, count_changed, differences
from netarena_gym.envs.k8s_incident.grading.traffic import TrafficIntent
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot
from netarena_gym.envs.k8s_incident.task import K8sIncidentTask


class ClusterGrader:
    """Judges the states that one episode passes through.

    Attributes:
        verdict: the verdict on the latest state.
        changed: the settings that have been deleted or added since the start.
        wasted: how many writes have undone an earlier one, or have only replaced Pods by their like.
    """

    verdict: Verdict

    def __init__(self, task: K8sIncidentTask, start: ClusterSnapshot) -> None:
        self._start = start
        faulty = [fault.wrong for fault in task.faults if isinstance(fault.wrong, NetworkPolicy)]
        self._access, self._traffic = AccessIntent(task.site, faulty), TrafficIntent(task.site)
        self._causes = CauseFinder(task.site, task.faults, self._access)
        self.changed: set[ClusterSetting] = set()
        self._pods: Counter[object] = Counter()
        self.wasted = 0

    def judge(self, snapshot: ClusterSnapshot, traffic: TrafficResults) -> Verdict:
        """Return the verdict on a state, given what its traffic has met, and remember it."""
        symptoms = self._traffic.failing(snapshot, traffic)
        self._count_waste(snapshot)
        probed = (each.key for each in self._start.cluster.workloads if each.probe)
        unprobed = (key for key in probed if not snapshot.cluster.get(Deployment, key).probe)
        self.verdict = Verdict(
            failing=frozenset(symptoms | self._access.failing(self._access.reachability(snapshot))),
            causes=self._causes.causes(snapshot, bool(symptoms)),
            changes=count_changed(self._start, snapshot),
            breaches=frozenset(Check("control", (key,), f"{key} must keep a readiness probe") for key in unprobed),
        )
        return self.verdict

    def after_restart(self, snapshot: ClusterSnapshot, traffic: TrafficResults) -> Verdict:
        """Return the last verdict with what else fails once every Pod is new. That is a failure, and no violation."""
        failing = self._traffic.failing(snapshot, traffic) | self._access.failing(self._access.reachability(snapshot))
        worded = frozenset(
            Check("restart", each.nodes, f"after a restart, {each.text}") for each in failing - self.verdict.failing
        )
        return dataclasses.replace(self.verdict, failing=self.verdict.failing | worded, exempt=worded)

    def _count_waste(self, snapshot: ClusterSnapshot) -> None:
        """Count the write that has led to a state, if it has undone an earlier one or has changed nothing."""
        changed = {each for part in differences(self._start, snapshot) for each in part}
        # Labels that go with their Pod have not been undone.
        pods, keys = snapshot.running(), {pod.key for pod in snapshot.pods}
        earlier = {each for each in self.changed if each.place[0] != "pods" or each.place[1] in keys}
        self.wasted += (changed, pods) == (earlier, self._pods) or bool(earlier - changed)
        self.changed, self._pods = changed, pods
