"""The world of a ticket: a site that runs commands, with the documents and `finish` laid over it."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated, TypeVar

from pydantic import Field

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.task import Task
from netarena_gym.core.world import Budget, Command, Outcome, World
from netarena_gym.envs.tickets.commands import Finish, ReadDocument
from netarena_gym.envs.tickets.report import TicketReport, TrueAnswer

REPORT_IS_RIGHT = Check("report", (), "the ticket must be closed with the right report")
_MAX_DOCUMENT_CHARACTERS = 100_000


class TicketTask(Task):
    """A task that the agent is given as a ticket, with documents that state the intent."""

    documents: dict[str, Annotated[str, Field(max_length=_MAX_DOCUMENT_CHARACTERS)]] = Field(max_length=16)
    answer: TrueAnswer


TicketTaskT = TypeVar("TicketTaskT", bound=TicketTask)


class SiteWorld(World[TicketTaskT]):
    """A world whose verdicts are on the site alone, and know nothing of the report."""

    @abstractmethod
    def final_verdict(self) -> Verdict:
        """Return the verdict on the site as the agent leaves it, after any test that would have disturbed it."""


class TicketWorld(World[TicketTaskT]):
    """A site with its documents. Every verdict has one more failing check, until `finish` brings the right report.

    Args:
        site: the world that runs the commands for nodes.
    """

    def __init__(self, site: SiteWorld[TicketTaskT]) -> None:
        self.site = site

    def load(self, task: TicketTaskT) -> Verdict:
        """Start the site, and return its first verdict."""
        self._task = task
        self._first = self.site.load(task)
        return self._awaiting_the_report(self._first)

    def execute(self, command: Command, budget: Budget) -> Outcome:
        """Show a document, close the ticket, or run a command on the site."""
        if isinstance(command, ReadDocument):
            return Outcome(command.output(self._task.documents))
        if isinstance(command, Finish):
            return Outcome("The ticket is closed.", (self._closed_with(command.report),))
        outcome = self.site.execute(command, budget)
        return dataclasses.replace(outcome, verdicts=tuple(map(self._awaiting_the_report, outcome.verdicts)))

    def changed_settings(self) -> Iterable[object]:
        """Return the site's changed settings."""
        return self.site.changed_settings()

    def close(self) -> None:
        """Close the site."""
        self.site.close()

    def _closed_with(self, report: TicketReport) -> Verdict:
        """Return the last verdict. The right escalation excuses what was broken at the start, and nothing else."""
        verdict, answer = self.site.final_verdict(), self._task.answer
        if not answer.accepts(report):
            verdict = self._awaiting_the_report(verdict)
        elif answer.outcome == "escalate":
            verdict = dataclasses.replace(verdict, failing=verdict.failing - self._first.failing, causes=frozenset())
        return dataclasses.replace(
            verdict, submitted=True, diagnosis=answer.diagnosis(report), report=answer.graded(report)
        )

    def _awaiting_the_report(self, verdict: Verdict) -> Verdict:
        """Return a site's verdict with the check of the report among those that fail."""
        failing, graded = verdict.failing | {REPORT_IS_RIGHT}, self._task.answer.graded(TicketReport())
        return dataclasses.replace(verdict, failing=failing, diagnosis=0.0, report=graded)
