"""Telling Python from the prose around it. The code is parsed here, and run only in the sandbox."""

import ast
import re
import threading
import warnings

from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.core.world import Command

_PROMPT = re.compile(r"(?:>>>|\.\.\.)(?: |$)(.*)")
_MAX_BRACES = 4096  # Python takes quadratic time to parse an f-string with many fields.
_WARNING_FILTERS = threading.Lock()  # Warning filters are global, so threads must take turns to change them.


def parse(text: str) -> list[Command]:
    """Return the code in `text` as one command, or no command if it is prose.

    Code of any length is one command, since it is judged by its result. A syntax error raises `UnreadableActionError`.
    """
    if text.startswith(">>> "):  # An interactive session, in which other lines are output.
        text = "\n".join(match[1] for line in text.split("\n") if (match := _PROMPT.match(line)))
    text = text.removeprefix("$ ")
    if text.count("{") > _MAX_BRACES:
        raise UnreadableActionError(f"the code holds more than {_MAX_BRACES:,} opening braces")
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except SyntaxError as error:
        line = f" in line {error.lineno}, `{(error.text or '').strip()[:200]}`" if error.lineno else ""
        raise UnreadableActionError(f"{type(error).__name__}{line}: {error.msg}") from None
    except (RecursionError, MemoryError, ValueError):
        raise UnreadableActionError("the code is nested too deeply for Python to read") from None
    return [] if all(map(_is_inert, statements)) else [Command(text)]


def _is_inert(statement: ast.stmt) -> bool:
    """Return whether a statement is valid Python by accident, like a lone word, a literal or `Note: something`."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None
    literals = (ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.Load)
    return isinstance(statement, ast.Expr) and all(isinstance(node, literals) for node in ast.walk(statement.value))
