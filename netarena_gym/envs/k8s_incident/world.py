"""The running cluster of an incident."""

from netarena_gym.core.checks import Verdict
from netarena_gym.core.errors import NothingToDoError
from netarena_gym.core.world import Budget, Command, Outcome
from netarena_gym.envs.k8s_incident.backends import ClusterControl, DataPlane
from netarena_gym.envs.k8s_incident.grading.grader import ClusterGrader
from netarena_gym.envs.k8s_incident.task import K8sIncidentTask
from netarena_gym.envs.k8s_incident.ticket import TicketEntry, ticket
from netarena_gym.envs.tickets.world import SiteWorld


class ClusterWorld(SiteWorld[K8sIncidentTask]):
    """A task's cluster, on a control plane and a data plane.

    Attributes:
        entries: what the ticket complains of. They are chosen among the checks that fail at the start.
    """

    def __init__(self, control: ClusterControl, data_plane: DataPlane) -> None:
        self.control, self.data_plane = control, data_plane
        self.entries: list[TicketEntry] = []

    def load(self, task: K8sIncidentTask) -> Verdict:
        """Start the broken cluster, choose the complaints, and return the first verdict."""
        start = task.start()
        self.control.install(task.site, start)
        self._grader = ClusterGrader(task, start)
        self._is_escalated = task.answer.outcome == "escalate"
        verdict = self._grader.judge(start, self.data_plane.probe())
        if not verdict.failing and any(fault.seen_in != "store" for fault in task.faults):
            raise NothingToDoError(f"task {task.id} has nothing to do: its faults break no intent")
        self.entries = ticket(task, verdict.failing)
        return verdict

    def execute(self, command: Command, budget: Budget) -> Outcome:
        """Run a script, and return its output with a verdict for each write that changed something."""
        verdicts: list[Verdict] = []
        wasted = self._grader.wasted
        record = self.control.run(
            command.text,
            budget,
            lambda snapshot: verdicts.append(self._grader.judge(snapshot, self.data_plane.probe())),
        )
        return Outcome(
            output=record.output,
            verdicts=tuple(verdicts),
            broken_rules=tuple(dict.fromkeys(record.forbidden)),
            commands=record.commands,
            seconds=record.seconds,
            wasted=record.wasted + self._grader.wasted - wasted,
        )

    def final_verdict(self) -> Verdict:
        """Return the last verdict. If it can be a success, first restart every Pod."""
        if self._grader.verdict.failing and not self._is_escalated:
            return self._grader.verdict
        return self._grader.after_restart(self.control.restart_all(), self.data_plane.probe())

    def changed_settings(self) -> list[object]:
        """Return the settings that have been deleted or added."""
        return [*self._grader.changed]

    def close(self) -> None:
        """Close both planes."""
        self.control.close()
        self.data_plane.close()
