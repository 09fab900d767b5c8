"""The commands that run on no node: `doc` reads a document, and `finish` closes the ticket."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from netarena_gym.core.errors import NoCommandError, UnreadableActionError
from netarena_gym.core.limits import ACTION_COMMANDS, OUTPUT_CHARACTERS
from netarena_gym.core.world import Command
from netarena_gym.envs.tickets.report import TicketReport

# A model may put a prompt or a node's name first. Prose such as "finish the repair" is no command.
_DESK_WORDS = r"(?:docs?(?P<names>(?:[ \t]+\w+){0,4})[ \t]*$|finish[ \t]*+(?:$(?!\s*\{)|\s*'?(?=\{)(?P<report>)))"
_DESK_LINE = re.compile(rf"^[ \t]*(?:[$>] |[\w-]{{1,15}}: ?)?{_DESK_WORDS}", re.MULTILINE)
_DESK_LINE_BESIDE_YAML = re.compile(rf"^[ \t]*(?:[$>] )?{_DESK_WORDS}", re.MULTILINE)  # `name: docs` is no command.
_PAGE_CHARACTERS = OUTPUT_CHARACTERS - 200


def pages_of(document: str) -> list[str]:
    """Split a document between its lines, into pages that each fit in one command's output."""
    pages = [""]
    for line in document.splitlines(keepends=True):
        if len(pages[-1]) + len(line) > _PAGE_CHARACTERS:
            pages.append("")
        pages[-1] += line
    return pages


@dataclass(frozen=True)
class ReadDocument(Command):
    """The command `doc NAME [PAGE]`."""

    name: str = ""
    page: int = 1

    def output(self, documents: Mapping[str, str]) -> str:
        """Return the page that was asked for, or else what there is to read."""
        if self.name not in documents:
            return f"The documents are: {', '.join(documents)}. Read one with `doc NAME`."
        pages = pages_of(documents[self.name])
        if not 1 <= self.page <= len(pages):
            return f"The pages of `{self.name}` are 1 to {len(pages)}."
        more = f"[page {self.page} of {len(pages)}; go on with `doc {self.name} {self.page + 1}`]"
        return pages[self.page - 1] + (more if self.page < len(pages) else "")


@dataclass(frozen=True)
class Finish(Command):
    """The command `finish`, with its report."""

    report: TicketReport = field(default_factory=TicketReport)


def parse_with_ticket_commands(
    text: str, parse: Callable[[str], list[Command]], read_report: Callable[[Any], TicketReport], has_nodes: bool = True
) -> list[Command]:
    """Return the commands in `text`, in order: `doc`, `finish`, and those that `parse` finds between them.

    Nothing is read after `finish`. `read_report` is given its parsed JSON. With `has_nodes`, a node's name may
    stand before either command.
    """
    commands: list[Command] = []
    position = 0
    for line in (_DESK_LINE if has_nodes else _DESK_LINE_BESIDE_YAML).finditer(text):
        commands += _commands_in(text[position : line.start()], parse)
        position = line.end()
        if line["names"] is None:
            return [*commands, _finish(text[position:] if line["report"] is not None else "", read_report)]
        commands += _documents(line["names"].lower().split())
        if len(commands) > ACTION_COMMANDS:
            return commands
    return [*commands, *_commands_in(text[position:], parse)] if commands else parse(text)


def _commands_in(text: str, parse: Callable[[str], list[Command]]) -> list[Command]:
    """Return the commands in a part of a reply, which may be only prose."""
    with contextlib.suppress(NoCommandError):
        return parse(text)
    return []


def _documents(words: list[str]) -> list[Command]:
    """Return the commands that `doc` stands for with these arguments: a name with a page, or several names."""
    if len(words) == 2 and re.fullmatch("[0-9]{1,4}", words[1]):
        return [ReadDocument(f"doc {' '.join(words)}", name=words[0], page=int(words[1]))]
    return [ReadDocument(f"doc {name}".strip(), name=name) for name in words or [""]]


def _finish(argument: str, read_report: Callable[[Any], TicketReport]) -> Finish:
    """Return the command `finish`, given the text that starts with its JSON, or "" if it has none."""
    if not argument:
        return Finish("finish")
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(argument)
    except (ValueError, RecursionError) as error:
        raise UnreadableActionError(f"the report after `finish` is not JSON ({error})") from None
    return Finish(f"finish {argument[:end]}", report=read_report(value))
