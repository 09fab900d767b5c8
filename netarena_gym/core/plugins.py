"""Importing the modules in which users define kinds and environments of their own.

They are named by an environment variable, and nowhere else. So child processes load the same ones, and no task,
option, suite or client of a server can make a process import anything.
"""

import functools
import importlib
import os
import sys

from netarena_gym.core.errors import blame
from netarena_gym.core.files import user_path

VARIABLE = "NETARENA_PLUGINS"


def load() -> None:
    """Import every module that `NETARENA_PLUGINS` names, once."""
    for entry in _entries():
        _import(entry)


def for_other_processes() -> dict[str, str]:
    """Import the plugins, and return their variable with absolute paths, for a process that starts elsewhere."""
    entries = [_import(entry) for entry in _entries()]
    return {VARIABLE: ",".join(entries)} if entries else {}


def _entries() -> list[str]:
    """Return the files and modules that `NETARENA_PLUGINS` lists."""
    return list(filter(None, map(str.strip, os.environ.get(VARIABLE, "").split(","))))


@functools.cache
def _import(entry: str) -> str:
    """Import one file or module, and return the entry in a form that does not depend on the working directory."""
    is_file = entry.endswith(".py") or "/" in entry
    path = user_path(entry if is_file else f"{entry}.py").absolute()
    if not path.is_file():
        if is_file:
            raise ValueError(f"{VARIABLE} names {entry!r}, and there is no file {path}")
        _import_module(entry, entry)
        return entry
    if path.suffix != ".py" or "." in path.stem:
        raise ValueError(f"{VARIABLE} names {entry!r}; a file's name must end in .py, and have no other dot")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # A spawned process finds a pickled class by its module's name.
    found = _import_module(path.stem, entry)
    if not found or not path.samefile(found):
        raise ValueError(f"{VARIABLE} names {entry!r}, but another module is called {path.stem!r}; rename the file")
    return str(path)


def _import_module(name: str, entry: str) -> str | None:
    """Import a module, and return the path of its file."""
    try:
        return getattr(importlib.import_module(name), "__file__", None)
    except Exception as error:
        raise ValueError(f"cannot import {entry!r}, which {VARIABLE} names: {blame(error)}") from error
