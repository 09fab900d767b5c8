"""Kinds of fault or operation that are written as classes."""

import re


def kind_name(kind: type) -> str:
    """`route_loop` for `RouteLoop`."""
    return re.sub("(?<!^)(?=[A-Z])", "_", kind.__name__).lower()
