"""The oracle's actions: for each request, read what it will touch, and then make the changes."""

from collections.abc import Iterator

from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.envs.buildout.obsolete import clean_up_steps
from netarena_gym.envs.buildout.survey import Survey
from netarena_gym.envs.buildout.task import BuildoutTask


def solution(task: BuildoutTask, max_steps: int, cleans_up: bool = False) -> list[str]:
    """Return actions that meet the requests one by one or, if that takes too many steps, do all the reading first.

    With `cleans_up`, they end by removing what the requests make obsolete.
    """
    survey = Survey(task)
    stages = [survey.first_reads, survey.follow_up_reads, list(_changes(task))]
    if cleans_up:
        steps = clean_up_steps(task)
        seen = {read for stage in stages[:2] for reads in stage for read in reads}
        reads = [read for read in dict.fromkeys((s.node, s.settings[0].show()) for s in steps) if read not in seen]
        removals = [(step.node, step.command((), task.start[step.node])) for step in steps]
        stages = [[*stage, last] for stage, last in zip(stages, [[], reads, removals], strict=True)]
    by_request = [action for groups in zip(*stages, strict=True) for group in groups for action in _actions(group)]
    if len(by_request) <= max_steps:
        return by_request
    return [action for stage in stages for action in _actions([each for group in stage for each in group])]


def _changes(task: BuildoutTask) -> Iterator[list[tuple[str, str]]]:
    """Yield, for each request, the node and the command of each of its steps."""
    settings = dict(task.start)
    for request in task.requests:
        commands = []
        for step in request.steps:
            commands.append((step.node, step.command(settings[step.node], task.start[step.node])))
            settings[step.node] = step.applied_to(settings[step.node])
        yield commands


def _actions(commands: list[tuple[str, str]]) -> list[str]:
    """Pack commands, each with its node, into as few actions as the limit on an action allows."""
    lines = [f"{node}: {command}" for node, command in commands]
    return ["\n".join(lines[start : start + ACTION_COMMANDS]) for start in range(0, len(lines), ACTION_COMMANDS)]
