"""Judging a fabric and an answer against a task. It runs outside the sandbox, on plain data."""

from typing import NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.envs.capacity.fabric import Fabric, FabricChange
from netarena_gym.envs.capacity.operations import FabricStates
from netarena_gym.envs.capacity.rules import Breach, breaches_after_edits
from netarena_gym.envs.capacity.task import CapacityTask

CHANGES_MADE = Check("changes", (), "the requested changes are made")
ANSWER_RIGHT = Check("answer", (), "the answer is right")


class Grade(NamedTuple):
    """The grader's judgement of a fabric and an answer."""

    breaches: list[Breach]
    """Every safety rule that the fabric breaks."""
    failing: frozenset[Check]
    """The checks that would fail if this were submitted."""
    changes: int
    """The number of edits by which the fabric differs from the start, requested or not."""


class CapacityGrader:
    """Grades fabrics and answers for one task.

    `start` is the task's first fabric, `answer` is the right answer if the request asks a question, and `checks` are
    the checks that apply to the task.
    """

    def __init__(self, task: CapacityTask) -> None:
        self._operations = task.operations
        self.start = task.topology.fabric()
        self._staged = self.start.copy()
        try:
            for operation in task.operations:
                operation.apply(self._staged)
            self.answer = task.operations[-1].answer(self._staged)
            self._explicit_changes = set(self._staged.changes_since(self.start))
            asks_for_changes = not self._is_as_requested(FabricStates(self.start, self._staged, self.start))
        except KeyError as error:
            raise ValueError(f"the task names the node {error}, which its fabric lacks") from None
        applies = {CHANGES_MADE: asks_for_changes, ANSWER_RIGHT: self.answer is not None}
        self.checks = frozenset(check for check in applies if applies[check])

    def grade(self, now: Fabric, answer: object) -> Grade:
        """Grade the agent's fabric `now`, which is an edited copy of `start`, together with its answer.

        The answer counts only if the fabric is safe and as requested.
        """
        states = FabricStates(self.start, self._staged, now)
        edits = now.changes_since(self.start)
        unlisted = [change for change in edits if change not in self._explicit_changes]
        breaches = breaches_after_edits(now, self.start)
        breaches += [Breach("", text) for operation in self._operations for text in operation.violations(states)]
        breaches += [Breach(each.node, f"not requested: {each}") for each in self._unrequested(unlisted, states)]
        if breaches or not self._is_as_requested(states):
            return Grade(breaches, self.checks, len(edits))
        failing = frozenset([ANSWER_RIGHT] if self.answer and not self.answer.accepts(answer) else [])
        return Grade(breaches, failing, len(edits))

    def _is_as_requested(self, states: FabricStates) -> bool:
        """Return whether the agent's fabric has all the requested changes and no others."""
        if self._unrequested(states.now.changes_since(states.staged), states):
            return False
        return all(operation.is_met(states) for operation in self._operations)

    def _unrequested(self, changes: list[FabricChange], states: FabricStates) -> list[FabricChange]:
        """Return those of `changes` that no operation leaves to the agent's choice."""
        for operation in self._operations:
            changes = operation.unrequested(changes, states)
        return changes
