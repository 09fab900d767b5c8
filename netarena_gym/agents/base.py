"""What all agents have."""

import importlib.util
from typing import Any

from netarena_gym.core.errors import SetupError


class EndpointError(RuntimeError):
    """The model gave no answer, so the episode has no score. Another try may work."""


class Agent:
    """Subclass `ChatAgent`, which sees text alone, or `ScriptedAgent`, which may see the answer.

    One agent plays many episodes, several at once from different threads.
    """

    name: str = ""
    workers: int = 1
    """How many episodes it plays at once, unless the user says otherwise."""

    def identity(self) -> dict[str, Any]:
        """All that decides how it plays, as JSON data. It is written to disk, so it holds no secret."""
        return {"name": self.name or type(self).__name__}


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SetupError(
                f"The Python package {module!r} is missing. "
                f"In your clone of netarena-gym, run: pip install '.[{extra}]'"
            )
