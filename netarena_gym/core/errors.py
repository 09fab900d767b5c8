"""The failures that are not the agent's, and the one that is."""


class SetupError(RuntimeError):
    """The host lacks something. The message says how to fix it."""


class EmulatorError(RuntimeError):
    """The world died, so the episode has no score. The next `reset()` recovers."""


class UnreadableActionError(Exception):
    """An action holds no command that can be run. The message tells the agent why."""
