"""A user's scenario as data: enough to replay it without the code that drew it."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from netarena_gym.core.limits import ACTION_BYTES
from netarena_gym.core.task import TaskData
from netarena_gym.envs.linux.intents import Directory, Intent, flow
from netarena_gym.envs.linux.options import MAX_NODES
from netarena_gym.envs.linux.task import LinuxTask, structure
from netarena_gym.netmodel.firewall import PortNumber, Protocol
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.settings import Setting
from netarena_gym.netmodel.topology import Name

MAX_PREPARATIONS = 256


class Expectation(TaskData):
    """One kind of traffic between two hosts, which must work or must be blocked."""

    source: Name
    target: Name
    protocol: Protocol
    port: PortNumber
    allowed: bool


class Preparation(TaskData):
    """A command that sets a scenario up. It runs in the sandbox, as an agent's command does."""

    node: Name
    command: Annotated[str, Field(max_length=ACTION_BYTES, pattern=r"^[^\x00]*$")]


class ScenarioTask(LinuxTask):
    """A user's task: its network, the commands that prepare it, the traffic that is checked, and its solution."""

    story: str
    settings: dict[Name, tuple[Setting, ...]] = Field(max_length=MAX_NODES)
    preparations: tuple[Preparation, ...] = Field(max_length=MAX_PREPARATIONS)
    expectations: tuple[Expectation, ...]
    look_only: tuple[Name, ...]
    solution: tuple[str, ...]
    probe_seed: int

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        """Refuse a node or host that the settings, preparations or expectations and the cabling disagree on."""
        nodes, ends = set(self.nodes), {end for each in self.expectations for end in (each.source, each.target)}
        unknown = (nodes ^ set(self.settings)) | ({each.node for each in self.preparations} - nodes)
        if unknown := unknown | (ends - set(Directory(self.segments).hosts)):
            raise ValueError(f"{min(unknown)!r} is not in both the cabling and the configuration")
        return self

    def flows(self) -> list[Flow]:
        """Return the traffic that must work, and the traffic that must be blocked."""
        hosts = Directory(self.segments).hosts
        return [
            flow(Intent(sources=(), **each.model_dump(exclude={"source"})), hosts[each.source], hosts[each.target])
            for each in self.expectations
        ]

    def structure(self) -> object:
        """Return the kinds and the cabling, and the traffic and the preparations without their names and addresses."""
        names = "|".join([*self.nodes, *(segment.name for segment in self.segments)])
        particular = re.compile(rf"\d+(?:\.\d+){{3}}|\b(?:{names})(?:-eth\d+)?\b")
        return [
            structure(self.segments, dict.fromkeys(self.nodes, ()), self.kinds),
            sorted([each.protocol, each.port, each.allowed] for each in self.expectations),
            sorted(particular.sub("", each.command) for each in self.preparations),
        ]
