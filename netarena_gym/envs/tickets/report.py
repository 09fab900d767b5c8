"""The report with which an agent closes a ticket, and its score against the true answer."""

import json
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, get_args

from pydantic import Field

from netarena_gym.core.checks import GradedReport
from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.core.options import unknown_name
from netarena_gym.core.task import TaskData

TicketOutcome = Literal["fixed", "no_fault", "escalate"]
MAX_CAUSES = 16
_MAX_NAME_CHARACTERS = 320  # A Kubernetes object's, with its namespace.


class RootCause(TaskData):
    """One cause of a ticket: a node or an object with the category of its fault, or a clause of the policy."""

    node: str = Field(default="", max_length=_MAX_NAME_CHARACTERS)
    category: str = Field(default="", max_length=100)
    clause: int = 0

    def __str__(self) -> str:
        return f"clause {self.clause}" if self.clause else f"{self.node}: {self.category}"


class TicketReport(NamedTuple):
    """What an agent says when it finishes. One that gives up has no outcome."""

    outcome: TicketOutcome | None = None
    causes: frozenset[RootCause] = frozenset()


class TrueAnswer(TaskData):
    """The right report on a task."""

    outcome: TicketOutcome
    causes: tuple[tuple[RootCause, ...], ...] = Field(min_length=1)
    """For each cause, the equally true ways to name it, such as either end of a mismatch."""

    def diagnosis(self, report: TicketReport) -> float:
        """Return the F1 of a report's causes. A second true name of one cause counts neither for it nor against it."""
        found = sum(not report.causes.isdisjoint(names) for names in self.causes)
        wrong = len(report.causes.difference(*self.causes))
        return 2 * found / (found + wrong + len(self.causes))

    def accepts(self, report: TicketReport) -> bool:
        """Return whether a report is good enough for success. Where nothing is repaired, its causes must be right."""
        return report.outcome == self.outcome and (self.outcome == "fixed" or self.diagnosis(report) == 1)

    def graded(self, report: TicketReport) -> GradedReport:
        """Return a report beside this answer, for evaluators to show."""
        is_named = {" or ".join(map(str, names)): not report.causes.isdisjoint(names) for names in self.causes}
        wrong = report.causes.difference(*self.causes)
        return GradedReport(
            true_outcome=self.outcome,
            outcome=report.outcome,
            is_accepted=self.accepts(report),
            right=tuple(sorted(map(str, report.causes - wrong))),
            wrong=tuple(sorted(map(str, wrong))),
            found=tuple(cause for cause in is_named if is_named[cause]),
            missed=tuple(cause for cause in is_named if not is_named[cause]),
        )

    def to_json(self, noun: str = "node") -> str:
        """Return the answer as the argument of `finish`, where the key `noun` says what a cause is in."""
        causes = dict.fromkeys(names[0] for names in self.causes)
        entries = [{"clause": e.clause} if e.clause else {noun: e.node, "category": e.category} for e in causes]
        return json.dumps({"outcome": self.outcome, "causes": entries})


def read_report(
    value: Any, name_of: Callable[[object], str], categories: Collection[str], noun: str = "node"
) -> TicketReport:
    """Return the report in the parsed argument of `finish`, or raise `UnreadableActionError` with what is wrong.

    A cause has the key `noun`, whose value `name_of` turns into a known name or refuses.
    """
    if not isinstance(value, dict) or "outcome" not in value:
        example = {"outcome": "fixed", "causes": [{noun: "NAME", "category": "CATEGORY"}]}
        raise UnreadableActionError(f"the report needs an outcome, as in finish {json.dumps(example)}")
    causes = value.get("causes") or []
    causes = causes if isinstance(causes, list) else [causes]
    if len(causes) > MAX_CAUSES:
        raise UnreadableActionError(f"a report names at most {MAX_CAUSES} causes")
    outcome: Any = one_of("outcome", value["outcome"], get_args(TicketOutcome))
    return TicketReport(outcome, frozenset(_read_cause(cause, name_of, categories, noun) for cause in causes))


def _read_cause(value: Any, name_of: Callable[[object], str], categories: Collection[str], noun: str) -> RootCause:
    """Read one of a report's causes. Further keys, such as an explanation, are ignored."""
    fields = value if isinstance(value, dict) else {"clause": value}
    if (name := fields.get(noun) or fields.get("node")) and fields.get("category"):
        return RootCause(node=name_of(name), category=one_of("category", fields["category"], categories))
    number = str(fields.get("clause")).lower().removeprefix("clause").strip()
    if not (number.isascii() and number.isdigit() and len(number) < 5 and int(number)):
        raise UnreadableActionError(f'a cause is {{"{noun}": NAME, "category": CATEGORY}} or {{"clause": NUMBER}}')
    return RootCause(clause=int(number))


def one_of(what: str, value: object, choices: Collection[str]) -> str:
    """Return a word of a report in small letters, or raise `UnreadableActionError` if it is none of the choices."""
    word = str(value)[:_MAX_NAME_CHARACTERS].strip().lower()
    if word not in choices:
        raise UnreadableActionError(str(unknown_name(what, word, choices)))
    return word
