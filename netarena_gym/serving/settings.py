"""A server's address and limits."""

from pydantic import Field

from netarena_gym.core.options import Count
from netarena_gym.core.task import Frozen


class ServerSettings(Frozen):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: Count = Field(default=8000, ge=0, le=65535)
    max_sessions: Count = Field(default=64, ge=1)
    max_message_mib: Count = Field(default=8, ge=1)
    """One holds any action, however it is escaped."""
    idle_seconds: float = Field(default=900.0, gt=0, allow_inf_nan=False)

    @property
    def max_bytes(self) -> int:
        return self.max_message_mib * 2**20
