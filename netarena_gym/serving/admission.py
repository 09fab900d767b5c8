"""Which options a client may set. An option is refused unless its type shows that it cannot name a file or code."""

import enum
import types
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from netarena_gym.core.options import Options

_CONTAINERS = (Union, types.UnionType, tuple, list, set, frozenset)
_HARMLESS = (bool, int, float, types.NoneType, ...)


def refused_options(options_type: type[Options]) -> list[str]:
    """Return the names of the options that a client may not set, since they could name a file or code.

    `kinds` is the one text that is let through, since it is only looked up in the catalogue.
    """
    fields = options_type.model_fields
    return [name for name, field in fields.items() if name != "kinds" and not _is_plain(field.annotation)]


def _is_plain(annotation: Any) -> bool:
    """Return whether a type holds only numbers, flags, fixed choices, and lists of them."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _is_plain(arguments[0])
    if origin in _CONTAINERS:
        return bool(arguments) and all(map(_is_plain, arguments))
    return origin is Literal or annotation in _HARMLESS or isinstance(annotation, enum.EnumType)
