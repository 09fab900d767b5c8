"""Decoding the files that users give, and writing files so that a crash loses no finished record."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from netarena_gym.core.inputs import MIB
from netarena_gym.core.limits import EPISODE_JSON_BYTES

_BLOCK = 1 << 16
_HINTS = {
    "```": "remove the Markdown fence",
    r"(?m)^ *\t": "indent with spaces, not tabs",
    "\xa0": "there is a no-break space where a plain one is needed",
}


def user_path(path: str | os.PathLike[str]) -> Path:
    """Return a user's path with its `~` expanded. As in a shell, `~name` stays as it is if there is no such user."""
    return Path(os.path.expanduser(Path(path)))


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Return a file's bytes as text: UTF-8, UTF-16 or UTF-32, without the byte-order mark.

    `errors` is as in `bytes.decode`. The standard library's detection looks only at the first four bytes, for a mark
    or for zero bytes, so it serves other formats as well as it does JSON.
    """
    return data.decode(json.detect_encoding(data), errors)


def line_of(error: UnicodeDecodeError) -> int:
    """Return the number of the line on which decoding failed, counted from 1."""
    return error.object[: error.start].decode(error.encoding).count("\n") + 1


def syntax_hint(lines: Iterable[str]) -> str:
    """Return what to add to a YAML syntax error if the lines around it have a common slip, and otherwise ""."""
    nearby = "\n".join(lines)
    return next((f" ({hint})" for pattern, hint in _HINTS.items() if re.search(pattern, nearby)), "")


def write_whole(path: Path, pieces: Iterable[bytes], mode: int = 0o666) -> None:
    """Write `pieces` to `path` atomically: an earlier file stays as it is until the new one is complete.

    `mode` is the new file's permissions, before the umask.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def end_with_whole_line(path: Path) -> None:
    """Make a JSON Lines file safe to append to.

    A last line that a crash cut short is dropped. A complete one that lacks only its newline gets it.
    """
    with path.open("r+b") as file:
        end = size = file.seek(0, os.SEEK_END)
        while end:
            if size - end > EPISODE_JSON_BYTES:
                raise ValueError(f"the last line of {path} is larger than {EPISODE_JSON_BYTES // MIB} MiB")
            start = file.seek(max(0, end - _BLOCK))
            newline = file.read(end - start).rfind(b"\n")
            end = start + newline + 1
            if newline >= 0:
                break
        file.seek(end)
        if _is_json(file.read()):
            file.write(b"\n")
        else:
            file.truncate(end)


def _is_json(fragment: bytes) -> bool:
    """Return whether the bytes are whole JSON, with a value that is not empty, zero or null."""
    try:
        return bool(json.loads(fragment))
    except (ValueError, RecursionError):
        return False
