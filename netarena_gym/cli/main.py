"""The entry point. Every module here that defines `command` is a subcommand, named after the module.

`command` is a function, or a `typer.Typer` that has subcommands of its own.
"""

import importlib
import pkgutil
import sys
from typing import TYPE_CHECKING, Any

from netarena_gym import cli
from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.core.shortages import descriptor_shortage
from netarena_gym.core.text import printable

if TYPE_CHECKING:
    import typer

_INTERRUPTED = 130


def build_app(only: str | None = None) -> "typer.Typer":
    """Return the Typer application. If `only` names a subcommand, the others are left out and are not imported."""
    import typer

    from netarena_gym.cli.flags import FlagsCommand, FlagsGroup, global_options

    app = typer.Typer(
        help="Gymnasium environments in which a language-model agent repairs or extends a live network.",
        epilog="Example: netarena play routing --level 1",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        callback=global_options,
        cls=FlagsGroup,
    )
    names = [found.name for found in pkgutil.iter_modules(cli.__path__)]
    for name in [only] if only in names and _command_of(only) else names:
        if isinstance(command := _command_of(name), typer.Typer):
            for subcommand in command.registered_commands:
                subcommand.cls = FlagsCommand
            app.add_typer(command, name=name, cls=FlagsGroup)
        elif command:
            app.command(name, cls=FlagsCommand)(command)
    return app


def _command_of(name: str) -> Any:
    """Import a module of this package, and return its `command`, or `None` if it has none."""
    return getattr(importlib.import_module(f"{cli.__name__}.{name}"), "command", None)


def main() -> None:
    """Run the `netarena` command. An expected error is printed as one message, without a traceback."""
    try:
        if sys.argv[1:2] == ["episode"]:
            from netarena_gym.cli import episode_calls

            if episode_calls.answer(sys.argv[2:]):
                return
        build_app(only=sys.argv[1] if sys.argv[1:] else None)(prog_name="netarena")
    except (SetupError, EmulatorError, ValueError, OSError) as error:
        sys.exit(f"netarena: {printable(str(descriptor_shortage(error) or error))}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
