"""Reading commands for nodes out of a reply: `r0: ip route`, `r0 ip route`, a prompt, or JSON."""

import json
import re
from collections.abc import Collection, Set
from typing import Any, NamedTuple

from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.core.shell_syntax import first_command
from netarena_gym.core.world import Command
from netarena_gym.envs.routing.symptoms import node_list

_PROMPT = r"(?:mininet>[ ]*|[$>*-][ ]+|\d{1,2}[.)][ ]+)?"
_ADDRESSED = re.compile(
    rf"""[ \t]*{_PROMPT}(?P<quote>`?)(?:\[?\w+@)?(?P<node>[A-Za-z][\w-]{{0,14}})
    (?P<mark>(?::[~/][\w/]*|[ ]~\])?[#$>]|[ ]?:)?[ \t]*(?:[$][ ])?(?P<rest>.*)""",
    re.VERBOSE,
)
_LOOKS_LIKE_A_NODE = re.compile(r"[rhs]\d+")
_FIRST_WORD = re.compile(r"[ \t]*(?:[$] +)?(?:/[\w/]*/)?([\w.-]*)(=?)")
# A remark starts with a capitalised word or a number, or ends like a sentence.
_PROSE = re.compile(r"[A-Z0-9][\w.,:/']*(?: |$)|[a-z][\w ,'/()-]*[a-z)][.!?]$")
_SHELL_WORDS = frozenset({"for", "while", "until", "if", "case", "cd", "export", "eval", "exec", "set", "type"})
_JSON_START = re.compile(r"^[ \t]*\[?\s*\{|\{(?=\s*\"(?:machine|node|command)\")", re.MULTILINE)
_MOST_JSON_STARTS = 20


class _Address(NamedTuple):
    node: str
    rest: str
    marked: bool
    """A colon or a prompt follows the node's name."""


def parse(text: str, nodes: Collection[str], programs: Set[str]) -> list[Command]:
    """Lines of prose around the commands are passed over. `programs` are the words that mark a line as a command."""
    commands = _from_lines(text.split("\n"), nodes, programs | _SHELL_WORDS) or _from_json(text, nodes)
    if not commands:
        raise UnreadableActionError("no line starts with the name of a node")
    return commands


def _from_lines(lines: list[str], nodes: Collection[str], programs: Set[str]) -> list[Command]:
    def is_command(text: str, marked: bool) -> bool:
        """After a colon or a prompt, one sign is enough; without, it takes both."""
        word = _FIRST_WORD.match(text)
        signs = bool(word and (word[1] in programs or (word[1] and word[2]))), not _PROSE.match(text)
        return any(signs) if marked else all(signs)

    commands: list[Command] = []
    node, position = None, 0
    while position < len(lines) and len(commands) <= ACTION_COMMANDS:
        first = lines[position].strip().removeprefix("$ ")
        address = _address(lines[position], nodes)
        if address and is_command(address.rest, address.marked):
            node, first = address.node, address.rest
        elif not is_command(first, marked=False):  # Otherwise it is a further line for the same node.
            first = ""
        if not (node and first):
            position += 1
            continue
        rest = [first, *lines[position + 1 :]]
        used, cost = first_command(rest)
        position += used
        commands.append(_command(node, "\n".join(rest[:used]), cost, nodes))
    return commands


def _address(line: str, nodes: Collection[str]) -> _Address | None:
    match = _ADDRESSED.fullmatch(line)
    if not match or not (match["node"].lower() in nodes or _LOOKS_LIKE_A_NODE.fullmatch(match["node"])):
        return None
    rest = match["rest"].rpartition("`")[0] if match["quote"] else match["rest"]
    if quoted := re.fullmatch(r"`([^`]+)`\s*", rest):
        rest = quoted[1]
    return _Address(match["node"].lower(), rest.strip(), bool(match["mark"]))


def _from_json(text: str, nodes: Collection[str]) -> list[Command]:
    for start in list(_JSON_START.finditer(text))[:_MOST_JSON_STARTS]:
        try:
            value, _ = json.JSONDecoder(strict=False).raw_decode(text[start.start() :].lstrip())
        except (ValueError, RecursionError):
            continue
        calls = [_json_call(item) for item in (value if isinstance(value, list) else [value])]
        if calls and all(calls):
            return [_json_command(*call, nodes) for call in filter(None, calls[: ACTION_COMMANDS + 1])]
    return []


def _json_call(item: Any) -> tuple[str, str] | None:
    if not isinstance(item, dict):
        return None
    node, script = item.get("machine", item.get("node")), item.get("command")
    return (node, script) if isinstance(node, str) and isinstance(script, str) and script.strip() else None


def _json_command(node: str, script: str, nodes: Collection[str]) -> Command:
    if re.search("[\0\ud800-\udfff]", script):
        raise UnreadableActionError("the command holds a NUL or a character that is not valid Unicode")
    lines, cost = [line for line in script.splitlines() if line.strip()], 0
    while lines and cost <= ACTION_COMMANDS:
        used, count = first_command(lines)
        lines, cost = lines[used:], cost + count
    return _command(node.strip().lower(), script.replace("\r\n", "\n"), cost, nodes)


def _command(node: str, script: str, cost: int, nodes: Collection[str]) -> Command:
    if node not in nodes:
        raise UnreadableActionError(f"there is no node {node[:20]!r}; the nodes are {node_list(nodes)}")
    return Command(script.strip(), node, cost)
