"""Reading users' input within limits on its size and nesting, so that what is past them is refused quickly."""

import itertools
import json
import os
import re
import select
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

MIB = 2**20
MAX_DEPTH = 200
MAX_VALUES = 2_000_000
TOO_DEEP = f"nested too deeply: the limit is {MAX_DEPTH} levels"

_WAIT_FOR_A_WRITER_MILLISECONDS = 500
_JSON_TOKEN = r'(?s)"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[,\[{]'


class RefusedInputError(ValueError):
    """An input is past a limit, or is no file. The message says so, and leaves it to the caller to name the input."""


def open_input(path: Path, *, may_be_a_pipe: bool = False) -> BinaryIO:
    """Open a user's file for reading, without ever waiting for a pipe's writer or opening a device.

    Raises:
        OSError: it cannot be opened.
        RefusedInputError: it is a device, a socket or an unwanted pipe.
    """
    mode = path.stat().st_mode
    if stat.S_ISFIFO(mode) and not may_be_a_pipe:
        raise RefusedInputError("a pipe, which can be read only once: save it to a file")
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISFIFO(mode)):
        raise RefusedInputError("a device or a socket, not a file")
    if not stat.S_ISFIFO(mode):
        return path.open("rb")
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    poll.poll(_WAIT_FOR_A_WRITER_MILLISECONDS)
    os.set_blocking(descriptor, True)  # A slow writer is now awaited, and with none a read ends at once.
    return open(descriptor, "rb")


def read_input(path: Path, max_bytes: int, *, may_be_a_pipe: bool = False) -> bytes:
    """Return a user's file whole. It raises as `open_input()` does, and also for a file of more than `max_bytes`."""
    with open_input(path, may_be_a_pipe=may_be_a_pipe) as file:
        status = os.fstat(file.fileno())
        check_size(status.st_size, max_bytes)
        data = file.read(max_bytes + 1)
    check_size(len(data), max_bytes)
    if not data and stat.S_ISFIFO(status.st_mode):
        raise RefusedInputError("a pipe to which nothing is written")
    return data


def check_size(size: int, max_bytes: int) -> None:
    """Raise `RefusedInputError` if `size` is more than `max_bytes`."""
    if size > max_bytes:
        raise RefusedInputError(f"larger than {max_bytes / MIB:g} MiB")


def check_data(data: object, max_values: int = MAX_VALUES) -> None:
    """Raise `RefusedInputError` if lists and dicts are nested too deeply, or hold more than `max_values` in all.

    A list that occurs in several places counts in each, so one that contains itself is refused too.
    """
    level, values = [data], 0
    for _ in range(MAX_DEPTH + 1):
        collections = [each for each in level if isinstance(each, dict | list | tuple | set | frozenset | range)]
        if not collections:
            return
        if (values := values + sum(map(len, collections))) > max_values:
            raise too_many(max_values)
        level = [value for each in collections for value in (each.values() if isinstance(each, Mapping) else each)]
    raise RefusedInputError(TOO_DEEP)


def check_json(text: str | bytes, max_bytes: int) -> None:
    """Raise `RefusedInputError` if JSON is too long, or has so many values that parsing it would fill the memory."""
    check_size(len(text), max_bytes)
    if len(text) > MAX_VALUES:
        tokens = re.finditer(_JSON_TOKEN, text) if isinstance(text, str) else re.finditer(_JSON_TOKEN.encode(), text)
        if any(itertools.islice(tokens, MAX_VALUES, MAX_VALUES + 1)):
            raise too_many(MAX_VALUES)


def parse_json(text: str | bytes, max_bytes: int) -> Any:
    """Parse JSON. Raises `RefusedInputError` past a limit, and another `ValueError` if it is not JSON."""
    check_json(text, max_bytes)
    try:
        data = json.loads(text)
    except RecursionError:
        raise RefusedInputError(TOO_DEEP) from None
    check_data(data)
    return data


def too_many(limit: int, things: str = "values") -> RefusedInputError:
    """Return the error for an input that has more than `limit` of something."""
    return RefusedInputError(f"too large: it has more than {limit:,} {things}")
