"""The base class of all agents, and the check for an optional dependency."""

from typing import Any


class EndpointError(RuntimeError):
    """The error for a model that gave no answer. The episode has no score, and another try may work."""


class Agent:
    """The base class of everything that plays episodes.

    Subclass `ChatAgent`, which sees text alone, or `ScriptedAgent`, which may see the answer. One agent plays many
    episodes, several at once from different threads.

    Attributes:
        name: what runs and reports call it. It also seeds the agent's random choices.
        workers: how many episodes it plays at once, unless the user says otherwise.
    """

    name: str = ""
    workers: int = 1

    def identity(self) -> dict[str, Any]:
        """Describe all that decides how the agent plays. A run is resumed only by an agent with the same identity.

        Returns:
            JSON data, with at least `name`. It is written to disk, so it must hold no secret.
        """
        return {"name": self.name or type(self).__name__}
