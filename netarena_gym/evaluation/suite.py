"""Suites: which tasks a run plays. A bare environment is a suite of one part."""

import itertools
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import gymnasium as gym
from pydantic import Field, TypeAdapter, model_validator

from netarena_gym.core.episode import env_id, unwrap
from netarena_gym.core.files import decode_text, line_of, user_path
from netarena_gym.core.inputs import MAX_DEPTH, MIB, TOO_DEEP, check_data, read_input
from netarena_gym.core.options import Count, ModelT, Options, check_options, unknown_name, validated
from netarena_gym.core.task import Frozen
from netarena_gym.envs import registry
from netarena_gym.evaluation.pool import Environments, Job
from netarena_gym.wrappers import RemoteEnv

MAX_EPISODES = 1_000_000
MAX_FILE_BYTES = MIB // 2
_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# tomllib takes time and memory by the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"(?m)(?:^|[\[{{,])(?:[ \t]*+{_KEY}[ \t]*+\.){{{MAX_DEPTH}}}")
_PATH_FORMATS = ("path", "file-path", "directory-path")


class SuitePart(Frozen):
    """One source of a suite's tasks: an environment with options.

    Attributes:
        weight: its share of the suite's tasks, in proportion to the other parts' weights.
        require: kinds that each of its tasks must have together.
    """

    name: str = ""
    env: str = ""
    weight: Count = Field(default=1, ge=1, le=1000)
    require: tuple[str, ...] = ()
    options: dict[str, Any] = Field(default_factory=dict)

    def job(self, seed: int, index: int = 0, repeat: int = 0) -> Job:
        """Return the job that plays this part's task of `seed`."""
        return Job(self.env, seed, self.options, index, repeat, self.name, self.require)


def interleave(parts: Sequence[SuitePart]) -> list[SuitePart]:
    """Return one round of turns, in which each part comes as often as its weight says, evenly spread."""
    turns = [((turn + 0.5) / part.weight, part) for part in parts for turn in range(part.weight)]
    return [part for _, part in sorted(turns, key=lambda turn: turn[0])]


class Suite(Frozen):
    """The tasks of a run, with the fields of a suite's TOML file.

    After `load_suite()`, each part stands alone, with its Gymnasium ID and all its options.
    """

    format_version: Literal[1] = 1
    name: str = ""
    description: str = ""
    episodes: Count = Field(default=100, ge=1)
    repeats: Count = Field(default=1, ge=1, le=1000)
    seed: Annotated[Count, Field(ge=0, lt=2**40)] = 0
    env: str = ""
    options: dict[str, Any] = Field(default_factory=dict)
    parts: tuple[SuitePart, ...] = ()

    @model_validator(mode="after")
    def _within_episode_limit(self) -> Self:
        """Refuse a suite of more than `MAX_EPISODES` episodes."""
        if self.episodes * self.repeats > MAX_EPISODES:
            raise ValueError(
                f"episodes times repeats is {self.episodes * self.repeats:,}; the most is {MAX_EPISODES:,}"
            )
        return self

    def jobs(self) -> Iterator[Job]:
        """Yield every job of the suite, in order.

        Parts take turns in proportion to their weights. So raising `episodes` only adds jobs at the end, and any
        stretch of jobs is a fair mix of the parts.
        """
        for index, part in zip(range(self.episodes), itertools.cycle(interleave(self.parts)), strict=False):
            for repeat in range(self.repeats):
                yield part.job(self.seed + index, index, repeat)

    def configuration(self) -> dict[str, Any]:
        """Return what `run.json` says of the tasks."""
        return self.model_dump(include={"episodes", "repeats", "seed", "parts"})

    def changed(self, **values: Any) -> Self:
        """Return a checked copy, in which those of `values` that are not `None` replace the fields."""
        given = {name: value for name, value in values.items() if value is not None}
        return validated(type(self), {**dict(self), **given}, "setting")


def shipped_suites() -> dict[str, Path]:
    """Return the file of each suite that comes with the package, by its name."""
    folder = Path(str(resources.files(__package__))) / "suites"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_suite(
    target: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None, server: str | None = None
) -> Suite:
    """Load a suite, and check that each of its parts can generate a task.

    Args:
        target: an environment's name or ID, a shipped suite's name, or a TOML file.
        overrides: options of the environment, which replace the suite's. `level` only narrows its parts.
        server: the address of a `netarena serve`, whose environments are used in place of local ones.
    """
    name, overrides = os.fspath(target), dict(overrides or {})
    check_options(overrides)
    path = shipped_suites().get(name, user_path(name))
    only_on_server = server is not None and path.suffix != ".toml" and not path.is_file()
    if _is_registered(name) or only_on_server:
        return _resolved(Suite(name=name, env=name), Path.cwd(), overrides, server)
    if path.is_dir() or not path.exists():
        raise _no_such_target(name, path)
    try:
        suite = _read(path)
        return _resolved(suite.changed(name=suite.name or path.stem), path.absolute().parent, overrides, server)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def is_known_name(name: str) -> bool:
    """Return whether a name is that of an environment or of a shipped suite, and so is never taken as a path."""
    return _is_registered(name) or name in shipped_suites()


def _is_registered(name: str) -> bool:
    """Return whether a name is a Gymnasium ID or an environment's command-line name."""
    return name in gym.registry or any(name in (entry.name, entry.id) for entry in registry.environments())


def _no_such_target(name: str, path: Path) -> ValueError:
    """Return the error for a name that is no environment, suite or file, with those that it may mean."""
    if path.suffix != ".toml" and not path.exists():
        names = [*(entry.name for entry in registry.environments()), *shipped_suites()]
        return unknown_name("environment or suite", name, [*names, "a .toml file", "a run's folder"])
    beside = sorted(map(str, (path if path.is_dir() else path.parent).glob("*.toml")))
    if beside:
        return unknown_name("suite file", name, beside)
    return ValueError(f"the folder {name!r} holds no run" if path.is_dir() else f"there is no suite file {name!r}")


def _read(path: Path) -> Suite:
    """Parse a suite's TOML file and check its keys, without making any environment."""
    try:
        text = decode_text(read_input(path, MAX_FILE_BYTES)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"line {line_of(error)} is not UTF-8; save the file as UTF-8") from None
    if _DEEP_KEY.search(text):
        raise ValueError(TOO_DEEP)
    try:
        check_data(data := tomllib.loads(text))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"not valid TOML: {error}") from None
    parts = data.get("parts", [])
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise ValueError("write each of the 'parts' as a [[parts]] table, with two brackets")
    suite = _validate_table(Suite, {**data, "parts": ()})
    checked = []
    for number, part in enumerate(parts, 1):
        try:
            checked.append(_validate_table(SuitePart, part))
        except ValueError as error:
            raise ValueError(f"part {part.get('name', number)!r}: {error}") from None
    return suite.changed(parts=checked)


def _validate_table(model: type[ModelT], values: dict[str, Any]) -> ModelT:
    """Validate one TOML table as `model`, with a hint if an option of the environment stands among its keys."""
    if misplaced := [name for name in values if name in (*Options.model_fields, "reward")]:
        raise ValueError(f"the key {misplaced[0]!r} is an option of the environment: put it under 'options'")
    return validated(model, values, "key")


def _resolved(suite: Suite, folder: Path, overrides: dict[str, Any], server: str | None) -> Suite:
    """Return the suite with its `env`, its `options` and the overrides moved into its parts, each of them checked.

    Paths in the suite's own options are relative to `folder`.
    """
    parts: dict[str, SuitePart] = {}
    with Environments(server) as environments:
        for number, part in enumerate(suite.parts or (SuitePart(),), 1):
            name = part.name or (f"{part.env or suite.env} {number}" if suite.parts else "")
            try:
                if name in parts:
                    raise ValueError("another part has the same name")
                whole = {"name": name, "env": part.env or suite.env, "options": {**suite.options, **part.options}}
                if resolved := _resolved_part(part.model_copy(update=whole), folder, overrides, environments):
                    parts[name] = resolved
            except ValueError as error:
                raise ValueError(f"part {name!r}: {error}" if suite.parts else str(error)) from None
    if not parts:
        raise ValueError(f"the suite has no task of level {overrides['level']}")
    return suite.changed(env="", options={}, parts=tuple(parts.values()))


def _resolved_part(part: SuitePart, folder: Path, overrides: dict[str, Any], envs: Environments) -> SuitePart | None:
    """Return the part with its Gymnasium ID and its final options, or `None` if `level` rules it out."""
    if not part.env:
        raise ValueError("the key 'env' is missing: name an environment, as in env = \"routing\"")
    made = envs.get(part.env, {**part.options, **overrides})
    env = unwrap(made)
    paths = made.file_options if isinstance(made, RemoteEnv) else path_options(env.options_type)
    options = {"split": "test", **_absolute(part.options, paths, folder), **_absolute(overrides, paths, Path.cwd())}
    if "level" in overrides:  # This only narrows a part, whose other options may suit no other level.
        own, asked = (validated(Options, {"level": each.get("level")}).level for each in (part.options, overrides))
        options["level"] = [level for level in own if level in asked]
        if not options["level"]:
            return None
    for kind in part.require:
        if kind not in env.catalogue():
            raise unknown_name("require entry", kind, env.catalogue())
    if part.require:
        options.setdefault("kinds", list(part.require))
    job = Job(env_id(made), 0, options, require=part.require)
    env.generate(0, job.reset_options)
    job.fitting_seed(env)
    # Written the way that the environment reads them, so that level=1 and level=[1] are one configuration.
    common = {name: value for name, value in options.items() if name in Options.model_fields}
    options |= validated(Options, common).model_dump(mode="json", exclude_unset=True)
    return part.model_copy(update={"env": job.env, "options": as_json(options)})


def path_options(options_type: type[Options]) -> set[str]:
    """Return the names of the options that take a file, or several."""

    def takes_path(schema: Any) -> bool:
        """Return whether a JSON schema has a path anywhere in it."""
        children = schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ()
        return (isinstance(schema, dict) and schema.get("format") in _PATH_FORMATS) or any(map(takes_path, children))

    return {name for name, schema in options_type.model_json_schema()["properties"].items() if takes_path(schema)}


def _absolute(options: Mapping[str, Any], paths: set[str], folder: Path) -> dict[str, Any]:
    """Return `options` with the values of those named in `paths` made absolute, from `folder`. Each must exist."""

    def anchor(name: str, value: Any) -> Any:
        """Return an option's path or paths made absolute, or raise `ValueError` for a pipe or a missing one."""
        if isinstance(value, str | os.PathLike):
            if (given := folder / user_path(value)).is_fifo():
                raise ValueError(f"option {name}={os.fspath(value)!r}: a run cannot use a pipe, so save it to a file")
            path = Path(os.path.realpath(given))  # `resolve()` raises `RuntimeError` for a link to itself.
            if not path.exists():
                raise ValueError(f"option {name}={os.fspath(value)!r}: there is no file or folder {path}")
            return str(path)
        return [anchor(name, each) for each in value] if isinstance(value, Sequence) else value

    return {name: anchor(name, value) if name in paths else value for name, value in options.items()}


def as_json(options: dict[str, Any]) -> Any:
    """Return `options` as plain JSON data, with NumPy scalars as numbers."""
    try:
        return json.loads(TypeAdapter(dict[str, Any]).dump_json(options, fallback=lambda value: value.item()))
    except ValueError:
        raise ValueError(f"a run's options are stored, so they must be plain data: {options}") from None
