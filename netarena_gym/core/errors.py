"""The package's exceptions. Only `UnreadableActionError` is the agent's doing."""

import traceback


class SetupError(RuntimeError):
    """The host lacks something that an environment needs. The message says how to fix it."""


class EmulatorError(RuntimeError):
    """The emulator has failed, so the episode has no score. The next `reset()` recovers."""


class NothingToDoError(EmulatorError):
    """A generated task is not broken: every check holds at its start."""


class ReplayError(EmulatorError):
    """A snapshot's actions have not led to the state that it records, so its episode cannot be continued."""


class NoTaskFitsError(ValueError):
    """The options are valid one by one, and admit no task together."""


class UnreadableActionError(Exception):
    """An action holds no command that can be run. The message tells the agent why."""


def blame(error: BaseException) -> str:
    """Describe an error in a user's code with its file and line, since the command line shows no traceback."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if frame.filename.startswith("<") else f" ({frame.filename}, line {frame.lineno})"
    return f"{type(error).__name__}: {error}{place}"


class NoCommandError(UnreadableActionError):
    """A text holds nothing that is meant as a command."""
