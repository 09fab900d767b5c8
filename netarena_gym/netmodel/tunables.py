"""Sysctls that have a number for their value."""

from typing import Annotated, Literal

from pydantic import Field

from netarena_gym.netmodel.base import ApplyOrder, BaseSetting, KernelCall
from netarena_gym.netmodel.settings import Number


class Tunable(BaseSetting):
    """A sysctl with a number for its value, by its path under `/proc/sys/net`."""

    type: Literal["tunable"] = "tunable"
    path: Annotated[str, Field(pattern=r"^(ipv4|ipv6)(/[a-z0-9_-]+){1,3}$")]
    value: Number

    def show(self) -> str:
        return f"sysctl net.{self.path.replace('/', '.')}"

    def kernel_calls(self) -> list[KernelCall]:
        return self._call(ApplyOrder.INTERFACE_SYSCTL, "set_sysctl")

    def add(self) -> str:
        return f"sysctl -w net.{self.path.replace('/', '.')}={self.value}"

    def overwrites(self, other: BaseSetting) -> bool:
        return isinstance(other, Tunable) and other.path == self.path


USUAL_TTL, LARGEST_TTL = 64, 255
MAX_ROUTERS_AT_USUAL_TTL = 60
LONG_TTL = (Tunable(path="ipv4/ip_default_ttl", value=LARGEST_TTL),)
"""What each node of a larger network has, since a path through it may be longer than the usual 64 hops."""
