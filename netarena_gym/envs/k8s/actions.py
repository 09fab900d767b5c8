"""Finding the shell commands in an action, and telling them from prose."""

import json
import re
from collections.abc import Sequence

from netarena_gym.core.errors import NoCommandError, UnreadableActionError
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.core.shell_syntax import first_command
from netarena_gym.core.world import Command
from netarena_gym.sandbox.toolbox import LAUNCHERS, TEXT_TOOLS

_PROMPT = re.compile(r"\s*(?:(?:\(\S+\) )?\[?[\w.-]+@[\w.-]++[: ]?[^\s$#%]*\]? ?[$#%] |[$%>❯] |# (?=kubectl ))?\s*")  # noqa: RUF001
_BUILTINS = (
    "for while until if case cd export set unset read source . eval exec exit kill trap type alias command time : ["
)
_FIRST_WORDS = {"kubectl", *TEXT_TOOLS, *LAUNCHERS, *_BUILTINS.split()}
_START = re.compile(r"[(/]|! |\{\s+\w|\[\[|[A-Za-z_]\w*(?:=|\(\))|\"?\$[{(\w]")

# A line that looks like a call of an unknown program is run, so that bash says there is no such program.
# Prose does not match: it has capitals, commas or apostrophes, or ends in a full stop.
_OTHER_PROGRAM = re.compile(r"(?!(?:then|do|done|else|in)\b)[a-z][\w-]*(?: [^,'`()]*[^,'`().:])?")


def parse_commands(text: str) -> list[Command]:
    """Return the shell commands in an action as one script, so that a variable set on one line holds on the next."""
    return [joined(shell_commands(text))]


def joined(commands: Sequence[Command]) -> Command:
    """Return several commands as one script."""
    return Command("\n".join(command.text for command in commands), cost=sum(command.cost for command in commands))


def shell_commands(text: str) -> list[Command]:
    """Return each shell command in an action, with all the lines that it spans.

    Shell prompts and lines of prose are left out. Raises `NoCommandError` if no line starts a known command.
    """
    lines = _from_json(text).split("\n")
    commands: list[Command] = []
    position, cost, recognised = 0, 0, False
    while position < len(lines) and cost <= ACTION_COMMANDS:
        line = lines[position] = _PROMPT.sub("", lines[position], count=1)
        used, known = 1, _is_command(line)
        recognised |= known
        if known or _OTHER_PROGRAM.fullmatch(line):
            used, written = first_command(lines[position:])
            commands.append(Command("\n".join(lines[position : position + used]), cost=written))
            cost += written
        position += used
    if not recognised:
        raise NoCommandError("no line of it starts a kubectl or shell command")
    return commands


def _from_json(text: str) -> str:
    """Return the command of an action that is written as `{"command": "..."}`. Any other text is returned as it is."""
    try:
        command = json.loads(text)["command"] if text.lstrip().startswith("{") else text
    except (ValueError, KeyError, RecursionError):
        return text
    if not isinstance(command, str) or re.search("[\0\ud800-\udfff]", command):
        raise UnreadableActionError('its "command" is not text')
    return command


def _is_command(line: str) -> bool:
    """Return whether a line starts with a known program, a shell builtin or shell syntax."""
    return re.split(r"[\s;|&<>]", line, maxsplit=1)[0] in _FIRST_WORDS or bool(_START.match(line))
