"""The entry point. Every module here that defines `command` is a subcommand, named after the module."""

import importlib
import pkgutil
import sys

import typer

from netarena_gym import cli
from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.core.text import printable

_INTERRUPTED = 130


def build_app() -> typer.Typer:
    """Return the Typer application, with all its subcommands."""
    app = typer.Typer(
        help="Gymnasium environments in which a language-model agent repairs or extends a live network.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for found in pkgutil.iter_modules(cli.__path__):
        module = importlib.import_module(f"{cli.__name__}.{found.name}")
        if hasattr(module, "command"):
            app.command(found.name)(module.command)
    return app


def main() -> None:
    """Run the `netarena` command. An expected error is printed as one message, without a traceback."""
    try:
        build_app()(prog_name="netarena")
    except (SetupError, EmulatorError, ValueError, OSError) as error:
        sys.exit(f"netarena: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
