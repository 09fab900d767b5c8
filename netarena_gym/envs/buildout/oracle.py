"""The oracle's actions: for each request, read what it will touch, and then make the changes."""

import random
from collections.abc import Iterator, Sequence

from netarena_gym.core.habits import with_habits
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.core.plan import PlannedAction, Reason, doing, looking
from netarena_gym.envs.buildout import reasons
from netarena_gym.envs.buildout.obsolete import clean_up_steps
from netarena_gym.envs.buildout.survey import Survey
from netarena_gym.envs.buildout.task import BuildoutTask
from netarena_gym.envs.linux.habits import SLIPS, SPELLINGS

_Group = tuple[list[tuple[str, str]], Reason]
"""The commands of one stage of one request, each with its node, and why they are run."""


def solution(task: BuildoutTask, max_steps: int, cleans_up: bool = False) -> list[str]:
    """Return actions that meet the requests one by one or, if that takes too many steps, do all the reading first.

    With `cleans_up`, they end by removing what the requests make obsolete.
    """
    return [step.action for step in plan(task, max_steps, cleans_up)]


def plan(task: BuildoutTask, max_steps: int, cleans_up: bool, rng: random.Random | None = None) -> list[PlannedAction]:
    """Return the actions of `solution()` with their reasons. `rng` may also choose to do all the reading first."""
    survey = Survey(task)
    first: list[_Group] = [(survey.first_reads[n], reasons.of_first_reads(e)) for n, e in enumerate(task.requests)]
    further: list[_Group] = [(reads, reasons.OF_FURTHER_READS) for reads in survey.follow_up_reads]
    changes: list[_Group] = [(each, reasons.of_changes(task, n)) for n, each in enumerate(_changes(task))]
    if cleans_up:
        steps = clean_up_steps(task)
        seen = {read for reads, _ in (*first, *further) for read in reads}
        reads = [read for read in dict.fromkeys((s.node, s.settings[0].show()) for s in steps) if read not in seen]
        removals = [(step.node, step.command((), task.start[step.node])) for step in steps]
        first.append(([], ()))
        further.append((reads, reasons.OF_OBSOLETE_READS))
        changes.append((removals, reasons.of_clean_up(task)))
    stages = [(first, False), (further, False), (changes, True)]
    actions = [each for n in range(len(first)) for stage, writes in stages for each in _actions([stage[n]], writes)]
    if len(actions) > max_steps or (rng and rng.random() < 0.5):
        # The changes stay apart if there is room, since each has its own reason.
        apart = [each for group in changes for each in _actions([group], True)]
        reading = [*_actions(first, False), *_actions(further, False)]
        actions = reading + (apart if len(actions) <= max_steps else [*_actions(changes, True)])
    return with_habits(actions, rng, SPELLINGS, SLIPS)


def _changes(task: BuildoutTask) -> Iterator[list[tuple[str, str]]]:
    """Yield, for each request, the node and the command of each of its steps."""
    settings = dict(task.start)
    for request in task.requests:
        commands = []
        for step in request.steps:
            commands.append((step.node, step.command(settings[step.node], task.start[step.node])))
            settings[step.node] = step.applied_to(settings[step.node])
        yield commands


def _actions(groups: Sequence[_Group], writes: bool) -> Iterator[PlannedAction]:
    """Pack groups of commands into as few actions as the limit allows. A group's reason comes with its first line."""
    entries = [
        (f"{node}: {command}", () if place else reason)
        for commands, reason in groups
        for place, (node, command) in enumerate(commands)
    ]
    for start in range(0, len(entries), ACTION_COMMANDS):
        some = entries[start : start + ACTION_COMMANDS]
        lines, remarks = [line for line, _ in some], [remark for _, reason in some for remark in reason]
        if writes:
            yield doing(lines, *([] if some[0][1] else [reasons.of_the_rest(lines)]), *remarks)
        else:
            yield looking(lines, *remarks, reasons.of_reads(lines, is_the_rest=not remarks))
