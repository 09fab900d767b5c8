"""Splitting an action's shell commands, so that each has its own share of output."""

import re

from netarena_gym.core.world import Command
from netarena_gym.envs.k8s.actions import joined, shell_commands

# A command that leaves something behind in its shell: a variable, a function, an alias, an option or a folder.
_SETS_STATE = re.compile(
    r"(?:^|[;&] *)(?:[A-Za-z_]\w*+(?:=|\+=| ?\(\))|(?:export|declare|function|alias|set|cd|read|mapfile) )"
)


def parse_lines(text: str) -> list[Command]:
    """Return each shell command in a text by itself, until one sets a variable: that and the rest are one script."""
    commands = shell_commands(text)
    first = next((at for at, each in enumerate(commands) if _SETS_STATE.search(_unquoted(each.text))), len(commands))
    return [*commands[:first], *([joined(commands[first:])] if commands[first:] else [])]


def _unquoted(command: str) -> str:
    """Return a command's first line, without what stands between single quotes."""
    return "".join(command.partition("\n")[0].split("'")[::2])
