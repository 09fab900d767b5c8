"""What several subcommands share."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from rich.console import Console

EnvArgument = Annotated[str, typer.Argument(help="An environment: see `netarena list`.", show_default=False)]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="NAME=VALUE", help="An option of the environment. May be repeated."),
]
ServerUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Play on this `netarena serve`, as in http://HOST:8000, and not here.")
]


def console() -> Console:
    """Prints strings as they are: what a model or a command wrote is never read as markup."""
    return Console(markup=False, highlight=False, emoji=False)


def parse_options(pairs: Sequence[str] | None) -> dict[str, Any]:
    """`routers=3` and `kinds=a,b` as keyword arguments. A value is JSON where it can be, and text otherwise."""
    options = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"an option is written NAME=VALUE, not {pair!r}")
        listed = name in ("kinds", "level") and not text.startswith("[")
        options[name] = [_value(part.strip()) for part in text.split(",")] if listed else _value(text)
    return options


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
