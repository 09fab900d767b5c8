"""A reader of GML's nodes and edges.

networkx's reader has no limits, and refuses what real files have: accents, strings of several lines, parallel edges
that are not declared, and values such as `NaN` in attributes that are not needed here.
"""

import html
import re
from collections.abc import Hashable, Iterator

from netarena_gym.core.inputs import MAX_DEPTH, TOO_DEEP, RefusedInputError, too_many
from netarena_gym.core.text import quoted
from netarena_gym.envs.linux.topologies.drawing import MAX_LISTED_VALUES, Drawing

_TOKEN = re.compile(r'"[^"]*"?|#[^\n]*|[\[\]]|[^\s"#\[\]]+')
_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
_REAL = re.compile(r"[+-]?(?:[0-9]++\.[0-9]*+|\.[0-9]++)(?:[Ee][+-]?[0-9]++)?")
_GIVEN_ONCE = {("graph", "node", "id"), ("graph", "edge", "source"), ("graph", "edge", "target")}


def read_gml(text: str) -> Drawing:
    """Return what GML lists, or raise `ValueError`."""
    drawing, graphs = Drawing(), 0
    for path, values in _lists(text):
        if path == ["graph"]:
            graphs += 1
        elif path == ["graph", "node"]:
            node = _identity(values.get("id"))
            drawing.add_node(node, html.unescape(values.get("label", values.get("name", "")).strip('"')))
            drawing.groups.update([node] if values.get("isGroup", "0").strip('"') not in ("0", "false") else [])
            drawing.groups.update([_identity(values["gid"])] if "gid" in values else [])
        elif path == ["graph", "edge"]:
            drawing.add_edge(_identity(values.get("source")), _identity(values.get("target")))
    if graphs != 1:
        raise _invalid(f"it needs one graph [ node [ id 0 ] ... edge [ source 0 target 1 ] ... ], and has {graphs}")
    return drawing


def _lists(text: str) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yield each list in brackets as it ends: the keys that lead to it, and its plain values as they are written."""
    path: list[str] = []
    unclosed: list[dict[str, str]] = [{}]
    key = ""
    for count, match in enumerate(_TOKEN.finditer(text)):
        if count == 2 * MAX_LISTED_VALUES:  # A value has a key.
            raise too_many(MAX_LISTED_VALUES)
        if (token := match[0])[0] == "#":
            continue
        if key and token == "[":
            if len(path) == MAX_DEPTH:
                raise RefusedInputError(TOO_DEEP)
            path.append(key)
            unclosed.append({})
        elif key and token != "]":
            if key in unclosed[-1] and (*path, key) in _GIVEN_ONCE:
                raise _invalid(f"line {_line(match)} gives one {path[-1]} a second {key}")
            unclosed[-1][key] = token
        elif not key and token == "]" and path:
            yield path, unclosed.pop()
            path.pop()
        elif key or not (token[0].isalpha() or token[0] in "_\\"):  # A backslash stands for a byte of an old encoding.
            raise _invalid(f"line {_line(match)} has {quoted(token)} where a {'value' if key else 'key'} is needed")
        else:
            key = token
            continue
        key = ""
    if path or key:
        raise _invalid(f"it ends inside {quoted(key or path[-1])}")


def _line(token: re.Match[str]) -> int:
    """Return the number of a token's line, counted from 1."""
    return token.string.count("\n", 0, token.start()) + 1


def _identity(token: str | None) -> Hashable:
    """Return the node that a value names. As in networkx, 1 and 01 are one node, and "1" is another."""
    if token is None:
        return None
    if _INTEGER.fullmatch(token):
        return int(token)
    return float(token) if _REAL.fullmatch(token) else html.unescape(token.strip('"'))


def _invalid(problem: str) -> ValueError:
    """Return the error for a text that is no GML, and so is of none of the formats."""
    return ValueError(f"the file is not valid GraphML, GML or containerlab YAML: {problem}")
