"""A server's address and limits."""

from pydantic import Field

from netarena_gym.core.options import Count
from netarena_gym.core.task import Frozen


class ServerSettings(Frozen):
    """The options of `netarena serve`: where it listens, and its limits on sessions and messages."""

    host: str = Field(default="127.0.0.1", min_length=1)
    port: Count = Field(default=8000, ge=0, le=65535)
    max_sessions: Count = Field(default=64, ge=1)
    max_message_mib: Count = Field(default=8, ge=1)
    """The largest message. Even 1 MiB holds any action, however it is escaped."""
    idle_seconds: float = Field(default=900.0, gt=0, allow_inf_nan=False)

    @property
    def max_bytes(self) -> int:
        """The size of the largest message that the server takes."""
        return self.max_message_mib * 2**20
