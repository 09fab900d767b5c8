"""The table's columns and cells. Episodes share a column only if they were played by the same rules."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from netarena_gym.evaluation.stored import DEFAULT_RULES, StoredRun
from netarena_gym.evaluation.table.rows import AgentRow, TableScore, gather_rows

Grouping = Literal["env", "level"]


class Column(NamedTuple):
    """A column: the rules of its episodes, in words, and their environment or level, which is `None` for all."""

    rules: tuple[str, ...]
    group: str | None


class ResultsTable:
    """The episodes of some runs, arranged with a row for each agent and a column for each environment or level.

    Args:
        runs: each run, after the name that the user gave it or `None`.
        by: what the columns are.
        shared_tasks: keep in each column only the tasks that all of its agents have scored.

    Attributes:
        rows: the agents, each with the episodes that its cells hold.
        cells: for each column in order, each row's episodes, which are none where the agent has not played.
        notes: sentences that say what was pooled or left out.
    """

    def __init__(self, runs: Iterable[tuple[str | None, StoredRun]], by: Grouping, shared_tasks: bool) -> None:
        self.by = by
        rows, self.notes = gather_rows(runs)
        cells = _arranged(rows, by)
        if not cells:
            raise ValueError("these runs have no scored episode yet")
        if shared_tasks:
            cells = {column: self._on_shared_tasks(column, each) for column, each in cells.items()}
            if left_out := sum(len(row.scores) for row in rows) - sum(len(x) for each in cells.values() for x in each):
                self.notes.append(f"Episodes left out, as not every agent of their column has the task: {left_out:,}.")
        self.rows = [
            dataclasses.replace(row, scores=[score for each in cells.values() for score in each[number]])
            for number, row in enumerate(rows)
        ]
        self.cells = _with_totals(cells)
        self.notes += _notes_on_episodes(self.rows, by)

    def heading(self, column: Column) -> str:
        """Return a column's heading, such as `routing, strict`."""
        group = f"level {column.group}" if column.group and self.by == "level" else column.group
        return ", ".join([group or "all", *column.rules])

    def tasks(self, column: Column) -> int:
        """Return how many different tasks a column has, over all its agents."""
        return len(set().union(*map(task_ids, self.cells[column])))

    def _on_shared_tasks(self, column: Column, cells: list[list[TableScore]]) -> list[list[TableScore]]:
        """Return a column's cells with only the tasks that are in all of those which are not empty."""
        shared = set.intersection(*(task_ids(cell) for cell in cells if cell))
        if not shared:
            raise ValueError(
                f"no task of {self.heading(column)} was played by all of its agents; "
                "give one run's tasks to another agent with `netarena eval DIR --agent ...`"
            )
        return [[score for score in cell if score.task_id in shared] for cell in cells]


def task_ids(scores: Iterable[TableScore]) -> set[str]:
    """Return the IDs of the episodes' tasks."""
    return {score.task_id for score in scores}


def _arranged(rows: Sequence[AgentRow], by: Grouping) -> dict[Column, list[list[TableScore]]]:
    """Return each row's episodes in each column, with the columns in order."""
    step_limits = defaultdict(set)
    for row in rows:
        for score in row.scores:
            step_limits[score.env].add(score.max_steps)
    cells: dict[Column, list[list[TableScore]]] = defaultdict(lambda: [[] for _ in rows])
    for number, row in enumerate(rows):
        for score in row.scores:
            # A suite may give each environment its own limit. Only two limits for one environment need two columns.
            own_limit = len(step_limits[score.env]) > 1 and score.max_steps != DEFAULT_RULES["max_steps"]
            rules = {
                "strict": score.strict,
                "train split": score.split == "train",
                f"max_steps={score.max_steps}": own_limit,
            }
            column = Column(tuple(rule for rule, holds in rules.items() if holds), str(getattr(score, by)))
            cells[column][number].append(score)
    return {column: cells[column] for column in sorted(cells)}


def _with_totals(cells: dict[Column, list[list[TableScore]]]) -> dict[Column, list[list[TableScore]]]:
    """Return the columns, and after any several with the same rules, one that pools them.

    An agent that lacks one of them has no total, since that would be over another mix of tasks.
    """
    result: dict[Column, list[list[TableScore]]] = {}
    for rules in dict.fromkeys(column.rules for column in cells):
        alike = {column: each for column, each in cells.items() if column.rules == rules}
        result |= alike
        totals = [
            [score for cell in row for score in cell] if all(row) else [] for row in zip(*alike.values(), strict=True)
        ]
        if len(alike) > 1 and any(totals):
            result[Column(rules, None)] = totals
    return result


def _notes_on_episodes(rows: Sequence[AgentRow], by: Grouping) -> list[str]:
    """Return sentences about what the cells do not show: mixed environments and versions, and missing prices."""
    scores = [score for row in rows for score in row.scores]
    notes = []
    if by == "level" and len(envs := sorted({score.env for score in scores})) > 1:
        notes.append(f"The levels pool these environments: {', '.join(envs)}.")
    if len(versions := sorted({score.package_version or "not recorded" for score in scores})) > 1:
        notes.append(f"The episodes are from different versions of netarena-gym: {', '.join(versions)}.")
    if len(versions := sorted({score.frr_version for score in scores if score.frr_version})) > 1:
        notes.append(f"The episodes are from different versions of FRR: {', '.join(versions)}.")
    for row in rows:
        if 0 < (priced := sum(score.cost is not None for score in row.scores)) < len(row.scores):
            notes.append(f"The cost of {row.label} is that of {priced:,} of its {len(row.scores):,} episodes.")
        if dropped := sorted({name for score in row.scores for name in score.dropped_parameters}):
            notes.append(f"The server of {row.label} refused these parameters: {', '.join(dropped)}.")
    return notes
