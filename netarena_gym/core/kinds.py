"""Kinds of fault or operation that are written as classes."""

import re


def kind_name(kind: type) -> str:
    """`route_loop` for `RouteLoop`."""
    return re.sub("(?<!^)(?=[A-Z])", "_", kind.__name__).lower()


def by_name(kinds: object) -> object:
    """The option `kinds`, with names in place of any classes."""
    if isinstance(kinds, list | tuple | set | frozenset):
        return [by_name(kind) for kind in kinds]
    return kind_name(kinds) if isinstance(kinds, type) else kinds
