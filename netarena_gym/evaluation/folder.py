"""A run's folder. Results are only appended, and other files are replaced whole, so a crash loses nothing finished."""

import contextlib
import functools
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from netarena_gym.core.episode import Episode, json_line
from netarena_gym.core.files import end_with_whole_line, user_path, write_whole
from netarena_gym.core.inputs import (
    MIB,
    TOO_DEEP,
    RefusedInputError,
    check_json,
    check_size,
    open_input,
    parse_json,
    read_input,
)
from netarena_gym.core.limits import EPISODE_JSON_BYTES
from netarena_gym.evaluation.pool import Failure

RecordT = TypeVar("RecordT", bound=BaseModel)

CONFIGURATION, EPISODES, FAILURES = "run.json", "episodes.jsonl", "failures.jsonl"
SUMMARY, REPORT = "summary.json", "report.html"
OUTSIDE_TASKS = "outside_tasks"
"""The key of `run.json` that marks a run of `netarena mcp` or `netarena episode`."""
OUTSIDE_AGENT = "outside"
"""What such a run calls an agent that was given no name."""
CLAIMS = ".open"
"""The folder in which such a run has a file named `INDEX.REPEAT` for each episode that is not stored yet."""
MAX_CONFIGURATION_BYTES = 16 * MIB
_LOCK = ".lock"
_FORMAT_VERSION = 1


def read_episodes(run: str | os.PathLike[str]) -> Iterator[Episode]:
    """Read stored episodes one by one, also while their run goes on.

    Args:
        run: a run's folder, or a file of episodes such as `RecordEpisodes` writes.

    Returns:
        An iterator over the episodes, in the file's order. A last line that was cut short is passed over.
    """
    path = Path(run) / EPISODES if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise ValueError(f"{os.fspath(run)} is not a run: there is no {path}")
    return (episode for episode, _, _ in _records(path, Episode))


def read_configuration(folder: Path) -> Any:
    """Return the data in a folder's `run.json`. Raises `OSError` or `ValueError`."""
    return parse_json(read_input(folder / CONFIGURATION, MAX_CONFIGURATION_BYTES), MAX_CONFIGURATION_BYTES)


def _records(path: Path, model: type[RecordT]) -> Iterator[tuple[RecordT, int, int]]:
    """Yield each record of a JSON Lines file, with the offsets of its line's start and end.

    A last line that was cut short is no record. Any other damage raises `ValueError`.
    """
    if not path.exists():
        return
    try:
        file = open_input(path)
    except RefusedInputError as error:
        raise ValueError(f"{path} is {error}") from None
    with file:
        end = 0
        for number in itertools.count(1):
            try:
                if not (line := _next_line(file)):
                    return
            except RefusedInputError as error:
                raise ValueError(f"{path}, line {number}, is {error}") from None
            start, end = end, end + len(line)
            if not (text := _stripped(line)):
                continue
            try:
                yield model.model_validate_json(text), start, end
            except ValidationError as error:
                problem = error.errors()[0]
                if "recursion limit" in problem["msg"]:
                    raise ValueError(f"{path}, line {number}, is {TOO_DEEP}") from None
                # A line with no newline may have grown since, if the run goes on.
                if problem["type"] == "json_invalid" and (not line.endswith(b"\n") or _is_blank_to_its_end(file)):
                    return
                if problem["loc"] == ("format_version",):
                    raise ValueError(f"{path} has format_version {problem['input']}: upgrade netarena-gym") from None
                reason = ": ".join([*map(str, problem["loc"][:1]), problem["msg"]])
                advice = "Delete that line, and the run's command plays its episode again"
                raise ValueError(f"{path}, line {number}, is damaged ({reason}). {advice}.") from None


def _next_line(file: BinaryIO) -> bytes:
    """Read one line of JSON, or raise `RefusedInputError`. A long line is measured before it is held."""
    line = piece = file.readline(MIB)
    size = len(line)
    while len(piece) == MIB and not piece.endswith(b"\n"):
        check_size(size := size + len(piece := file.readline(MIB)), EPISODE_JSON_BYTES)
    if size > len(line):
        file.seek(-size, os.SEEK_CUR)
        check_json(line := file.read(size), EPISODE_JSON_BYTES)
    return line


def _is_blank_to_its_end(file: BinaryIO) -> bool:
    """Read on in a file, and return whether only white space is left."""
    return all(block.isspace() for block in iter(functools.partial(file.read, MIB), b""))


def _stripped(line: bytes) -> bytes:
    """Return a line without white space at its ends, and without the byte order mark that an editor may add."""
    return line.removeprefix(b"\xef\xbb\xbf").strip()


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Give an `OSError` in the block a message that names `path`, and says that the run can be resumed."""
    try:
        yield
    except OSError as error:
        advice = "Finished episodes are kept: mend that, and the same command goes on from there"
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}. {advice}.") from None


class RunFolder:
    """A run's folder, which a `with` block locks against other writers.

    To resume a run, call `check()`, read `recover()` to its end, and call `save_configuration()`; then `append()`.

    Args:
        path: the folder.
        wait: whether the `with` block waits for another writer, in place of raising `ValueError`.
    """

    def __init__(self, path: str | os.PathLike[str], wait: bool = False) -> None:
        self.path = user_path(path)
        self._lock = FileLock(self.path / _LOCK, blocking=wait)
        self._spans: dict[tuple[int, int], tuple[int, int]] = {}

    def __enter__(self) -> "RunFolder":
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file; a run is written to a folder")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise ValueError(f"another run is writing to {self.path}; wait for it, or choose another folder") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def check(self, configuration: dict[str, Any], free: Iterable[str] = ()) -> None:
        """Raise if the episodes that are here were played under another configuration, the `free` keys apart."""
        try:
            stored = dict(read_configuration(self.path))
        except (FileNotFoundError, TypeError, ValueError):
            stored = {}
        if OUTSIDE_TASKS in stored:  # Also with no episode yet, since some may be open.
            raise ValueError(f"{self.path} holds the episodes of an outside agent; choose another folder")
        episodes = self.path / EPISODES
        if not episodes.exists() or not episodes.stat().st_size:
            return
        if not stored:
            problem = f"has episodes but no readable {CONFIGURATION}"
            raise ValueError(f"{self.path} {problem}, so it cannot be resumed; choose another folder")
        wanted = _as_stored(configuration)
        if ("parts" in stored) != ("parts" in wanted):
            raise self.refusal(["it was made by another command"])
        if differences := list(_differences({**stored, **{name: wanted[name] for name in free}}, wanted)):
            raise self.refusal(differences)

    def refusal(self, differences: list[str]) -> ValueError:
        """Return the error for a folder whose run differs from the one asked for in the given ways."""
        return ValueError(
            f"{self.path} holds a run with a different configuration: {'; '.join(differences[:5])}. "
            "Use that configuration, or choose another folder."
        )

    def save_configuration(self, configuration: dict[str, Any]) -> None:
        """Write `run.json`. If it changes before any episode is scored, earlier failures are deleted."""
        wanted = _as_stored(configuration)
        with contextlib.suppress(OSError, ValueError):
            if read_configuration(self.path) == wanted:
                return
        if not self._spans:
            (self.path / FAILURES).unlink(missing_ok=True)
        self.write_json(CONFIGURATION, wanted)

    def recover(self) -> Iterator[Episode]:
        """Yield each stored episode once, and then cut off any half-written last line, so that appending is safe."""
        end = 0
        for episode, start, end in _records(self.path / EPISODES, Episode):
            if self._spans.setdefault((episode.index, episode.repeat), (start, end)) == (start, end):
                yield episode
        self._truncate(EPISODES, end)
        self._truncate(FAILURES, max((end for _, _, end in _records(self.path / FAILURES, Failure)), default=0))

    def failures(self) -> list[Failure]:
        """Return the stored attempts that have no score, because the emulator or the endpoint failed."""
        return [failure for failure, _, _ in _records(self.path / FAILURES, Failure)]

    def append(self, record: Episode | Failure) -> None:
        """Add an episode or a failure to its file, and wait until it is on disk."""
        line = json_line(record.model_dump_json())
        path = self.path / (EPISODES if isinstance(record, Episode) else FAILURES)
        with _writing(path), path.open("ab") as file:
            start = file.tell()
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        if isinstance(record, Episode):
            self._spans[record.index, record.repeat] = (start, start + len(line))

    def sort_episodes(self) -> None:
        """Rewrite the episodes' file in the order of index and repeat, each once, unless it is so already.

        Episodes are appended as they end. Sorted, the files of two runs can be compared line by line.
        """
        path = self.path / EPISODES
        spans = [self._spans[key] for key in sorted(self._spans)]
        if spans != sorted(spans) or sum(end - start for start, end in spans) != path.stat().st_size:
            with path.open("rb") as file:

                def lines() -> Iterator[bytes]:
                    """Read the episodes' lines from the file, and yield them in their new order."""
                    for start, end in spans:
                        file.seek(start)
                        yield _stripped(file.read(end - start)) + b"\n"

                self.write(EPISODES, lines())

    def write_json(self, name: str, data: object) -> None:
        """Replace the folder's file `name` with `data` as JSON."""
        self.write(name, [json.dumps(data, indent=2, allow_nan=False).encode(), b"\n"])

    def write(self, name: str, pieces: Iterable[bytes]) -> None:
        """Replace the folder's file `name`, but only once the new content is complete."""
        with _writing(self.path / name):
            write_whole(self.path / name, pieces)

    def _truncate(self, name: str, end: int) -> None:
        """Drop what follows a file's last record, which ends at `end`. The episodes' file is made if missing."""
        path = self.path / name
        if path.exists() or name == EPISODES:
            with _writing(path), path.open("ab") as file:
                file.truncate(end)
                end_with_whole_line(path)


def _as_stored(configuration: dict[str, Any]) -> Any:
    """Return a configuration as it would be read back from `run.json`."""
    return json.loads(json.dumps({"format_version": _FORMAT_VERSION, **configuration}))


def _differences(stored: Any, wanted: Any, place: str = "") -> Iterator[str]:
    """Yield a phrase for each value in which two configurations differ. `place` is their dotted path so far."""
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for name in {**stored, **wanted}:
            yield from _differences(stored.get(name), wanted.get(name), f"{place}.{name}".lstrip("."))
    elif place == "parts" and stored and wanted and len(stored) == len(wanted):
        for one, other in zip(stored, wanted, strict=True):
            yield from _differences(one, other, f"part {one['name']!r}" if one["name"] else "")
    elif stored != wanted:
        there, here = (_shown(value, place) for value in (stored, wanted))
        yield f"{place} is {there} there and {here} here"


def _shown(value: Any, place: str) -> str:
    """Format a configuration's value for a message. Parts are shown by their names alone."""
    if value is None:
        return "not set"
    return json.dumps([part["name"] or part["env"] for part in value] if place == "parts" else value)
