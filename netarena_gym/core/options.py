"""The options that every environment takes, and clear errors for those that it does not."""

import difflib
import itertools
import numbers
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator

from netarena_gym.core.catalog import by_name
from netarena_gym.core.inputs import RefusedInputError, check_data
from netarena_gym.core.limits import OPTION_VALUES
from netarena_gym.core.task import LEVELS, Frozen, Split
from netarena_gym.core.text import quoted

ModelT = TypeVar("ModelT", bound=BaseModel)
_MAX_QUOTED = 300  # A long path is shown whole.


def _plain_int(value: object) -> object:
    """Let NumPy's integers through strict validation, which still refuses `True` and `"3"`."""
    return int(value) if isinstance(value, numbers.Integral) and not isinstance(value, bool) else value


Count = Annotated[int, Field(strict=True), BeforeValidator(_plain_int)]


def _one_or_many(value: object) -> list[Any]:
    """Return an option's values as a list, whether one value or several were given."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value]
    values = list(itertools.islice(value, OPTION_VALUES + 1))
    check_data(values, OPTION_VALUES)
    return values


class Options(Frozen):
    """The options that every environment takes. Each environment's subclass adds its own sizes and inputs."""

    level: tuple[int, ...] = LEVELS
    kinds: tuple[str, ...] | None = None
    split: Split = "train"
    max_steps: Count = Field(default=20, ge=1)
    strict: bool = Field(default=False, strict=True)

    @field_validator("level", mode="before")
    @classmethod
    def _known_levels(cls, value: object) -> tuple[int, ...]:
        """Turn one level, several or None (all) into a sorted tuple, and refuse an unknown one."""
        levels = [_plain_int(level) for level in _one_or_many(LEVELS if value is None else value)]
        if not levels or any(type(level) is not int or level not in LEVELS for level in levels):
            raise ValueError("choose 1, 2, 3 or a list of them")
        return tuple(level for level in LEVELS if level in levels)

    @field_validator("kinds", mode="before")
    @classmethod
    def _sorted_kinds(cls, value: object) -> tuple[str, ...] | None:
        """Turn one kind or several into a sorted tuple of distinct names. None stays None."""
        if value is None:
            return None
        kinds = _one_or_many(by_name(value))
        if not kinds or not all(isinstance(kind, str) for kind in kinds):
            raise ValueError("give one or more names of kinds, or None for all")
        return tuple(sorted(set(kinds)))


OptionsT = TypeVar("OptionsT", bound=Options)


def unknown_name(what: str, name: object, choices: Iterable[str]) -> ValueError:
    """Return the error for an unknown name, with the closest valid one and every choice."""
    valid = list(choices)
    close = difflib.get_close_matches(str(name)[:_MAX_QUOTED], valid, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return ValueError(f"unknown {what} {quoted(name, _MAX_QUOTED)}{hint}; valid choices: {', '.join(valid)}")


def check_options(options: Mapping[str, Any]) -> None:
    """Raise `ValueError` for an option that is nested too deeply or has too many values."""
    for name, value in options.items():
        try:
            check_data(value, OPTION_VALUES)
        except RefusedInputError as error:
            raise ValueError(f"the option {quoted(name)} is {error}") from None


def validated(model: type[ModelT], values: Mapping[str, Any], what: str = "option") -> ModelT:
    """Build `model`, turning pydantic's report into one plain `ValueError`."""
    for name in values:
        if name not in model.model_fields:
            raise unknown_name(what, name, model.model_fields)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            raise ValueError(reason) from None
        name = str(problem["loc"][0])
        raise ValueError(f"invalid {what} {name}={quoted(values.get(name), _MAX_QUOTED)}: {reason}") from None
