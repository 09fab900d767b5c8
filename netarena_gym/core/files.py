"""Writing files so that a crash loses nothing that was whole."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

_BLOCK = 1 << 16


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """An earlier file stays as it is unless the new one is complete."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def end_with_whole_line(path: Path) -> None:
    """Make a JSON Lines file fit to append to. A crash may have cut its last line short, or an editor the newline."""
    with path.open("r+b") as file:
        end = file.seek(0, os.SEEK_END)
        while end:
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
    try:
        return bool(json.loads(fragment))
    except ValueError:
        return False
