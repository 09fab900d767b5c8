"""The arguments, option parsing and console that several subcommands share."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer
from rich.console import Console

from netarena_gym.core.inputs import MIB, RefusedInputError, parse_json
from netarena_gym.core.text import quoted

EnvArgument = Annotated[str, typer.Argument(help="An environment: see `netarena list`.", show_default=False)]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="NAME=VALUE", help="An option of the environment. May be repeated."),
]
ServerUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Play on this `netarena serve`, as in http://HOST:8000, and not here.")
]


def console() -> Console:
    """Return a console that prints strings as they are: what a model or a command wrote is never read as markup."""
    return Console(markup=False, highlight=False, emoji=False)


def parse_options(pairs: Sequence[str] | None) -> dict[str, Any]:
    """Parse pairs such as `routers=3` and `kinds=a,b` into keyword arguments."""
    options = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"an option is written NAME=VALUE, not {quoted(pair)}")
        listed = name in ("kinds", "level") and not text.startswith("[")
        try:
            options[name] = [_value(part.strip()) for part in text.split(",")] if listed else _value(text)
        except RefusedInputError as error:
            raise ValueError(f"the option {quoted(name)} is {error}") from None
    return options


def _value(text: str) -> Any:
    """Return a value parsed as JSON if it is JSON, and as text otherwise."""
    try:
        return parse_json(text, MIB)
    except RefusedInputError:
        raise
    except ValueError:
        return text
