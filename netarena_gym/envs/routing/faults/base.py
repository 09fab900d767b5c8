"""The base of routing's fault kinds. Defining a subclass adds the kind to the catalogue."""

import re
from collections.abc import Callable
from typing import ClassVar

from netarena_gym.core.catalog import Catalog
from netarena_gym.core.options import unknown_name
from netarena_gym.envs.linux.faults import BaseFault
from netarena_gym.envs.linux.intents import Intent
from netarena_gym.envs.routing.site import Site

CATALOG: Catalog["Fault"] = Catalog()

TRAFFIC: dict[str, Callable[[Intent], bool]] = {
    "pings": lambda intent: intent.allowed and intent.protocol == "icmp",
    "services": lambda intent: intent.allowed and intent.protocol != "icmp",
    "blocked": lambda intent: not intent.allowed,
    "outbound": lambda intent: intent.masqueraded_as is not None,
    "published": lambda intent: intent.allowed and intent.published_address is not None,
}
"""For each value of `Fault.traffic`, the test of whether an intent's flows suit such a fault."""


class Fault(BaseFault[Site]):
    """A kind of routing fault. Subclass it, sum the kind up in the docstring, and write `inject(self, site)`.

    `class IPv6Off(Fault, name="ipv6_off")` names the kind. Without `name=`, it is the class's name with an underscore
    before each capital but the first, in small letters.

    Attributes:
        traffic: which flows it is injected along: `pings`, `services`, `blocked`, `outbound` or `published`.
        family: the group under which `netarena list` shows it.
    """

    catalog = CATALOG
    traffic: ClassVar[str] = "pings"

    def __init_subclass__(cls, name: str = "") -> None:
        if cls.traffic not in TRAFFIC:
            raise unknown_name(f"{cls.__name__}.traffic", cls.traffic, TRAFFIC)
        super().__init_subclass__(name=name or re.sub("(?<!^)(?=[A-Z])", "_", cls.__name__).lower())
