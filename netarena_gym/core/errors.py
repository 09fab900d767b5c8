"""The failures that are not the agent's, and the one that is."""

import traceback


class SetupError(RuntimeError):
    """The host lacks something. The message says how to fix it."""


class EmulatorError(RuntimeError):
    """The world died, so the episode has no score. The next `reset()` recovers."""


class NothingToDoError(EmulatorError):
    """Every check of a task holds at its start."""


class NoTaskFitsError(ValueError):
    """The options are valid one by one, and admit no task together."""


class UnreadableActionError(Exception):
    """An action holds no command that can be run. The message tells the agent why."""


def blame(error: BaseException) -> str:
    """An error in a user's code and its place, since the command line shows no traceback."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if frame.filename.startswith("<") else f" ({frame.filename}, line {frame.lineno})"
    return f"{type(error).__name__}: {error}{place}"
