"""A build-out task: a network in use, what it carries, and requests with one way to meet each."""

from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import Field, model_validator

from netarena_gym.core.task import TaskData
from netarena_gym.envs.buildout.steps import Settings, Step
from netarena_gym.envs.linux import task as linux_task
from netarena_gym.envs.linux.intents import Directory, Intent
from netarena_gym.envs.linux.options import SizeOptions
from netarena_gym.netmodel.addresses import covers, offset, span
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.topology import Cidr, Name, Segment


class BuildoutOptions(SizeOptions):
    max_nodes = 80  # Drawing a task rehearses every flow at every step, which takes seconds at this size.


class Detour(TaskData):
    """What one subnet sends to another keeps off a link, while what a third sends there keeps crossing it."""

    link: Name
    source: Name
    target: Name
    staying: Name


class Renumbering(TaskData):
    lan: Name
    old: Cidr
    new: Cidr

    def moved(self, address: str) -> str:
        """An address or a prefix within the old subnet, at the same place in the new one. Any other stays."""
        bare, slash, length = address.partition("/")
        if not covers(self.old, bare) or span(address)[1] < span(self.old)[1]:
            return address
        return offset(self.new, span(bare)[0] - span(self.old)[0]) + slash + length


class Request(TaskData):
    """What is asked for. `text` words the fields that are graded, and `steps` are one answer of many."""

    kind: str
    text: str
    concerns: tuple[Name, ...] = ()
    """The subnets, links and nodes that the text names."""
    running: tuple[Intent, ...] = ()
    """Traffic near the change that has to stay as it is, so that a change that is too wide is seen."""
    asked: tuple[Intent, ...] = ()
    newcomers: tuple[Name, ...] = ()
    """Nodes that start with no configuration."""
    relieved: Name | None = None
    """A server whose clients may be answered by either it or its successor, until the request is met."""
    drained: Name | None = None
    detour: Detour | None = None
    renumbering: Renumbering | None = None
    steps: tuple[Step, ...] = ()


class BuildoutTask(linux_task.LinuxTask):
    start: dict[Name, Settings] = Field(max_length=BuildoutOptions.max_nodes)
    intents: tuple[Intent, ...]
    """Those of the site's policy. The requests' own override them."""
    requests: tuple[Request, ...] = Field(min_length=1, max_length=3)
    """In an order in which their steps are safe."""
    look_only: tuple[Name, ...]
    probe_seed: int

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        nodes = set(self.nodes)
        lans = {segment.name for segment in self.segments if segment.switched}
        links = {segment.name for segment in self.segments} - lans
        intents = self.all_intents()
        unknown = (nodes ^ set(self.start)) | ({lan for intent in intents for lan in intent.sources} - lans)
        unknown |= {intent.target for intent in intents} - lans - nodes
        for request in self.requests:
            detour, renumbering = request.detour, request.renumbering
            unknown |= set(request.concerns) - nodes - lans - links
            unknown |= {step.node for step in request.steps} - nodes
            unknown |= set(filter(None, [request.drained, detour.link if detour else None])) - links
            unknown |= {detour.source, detour.target, detour.staying} - lans if detour else set()
            unknown |= {renumbering.lan} - lans if renumbering else set()
        if unknown:
            raise ValueError(f"{min(unknown)!r} is not in both the cabling and the configuration")
        return self

    def all_intents(self) -> list[Intent]:
        return overlaid(self.intents, self.requests)

    def flows(self) -> list[Flow]:
        """As they are meant to be in the end, but at the addresses of the start."""
        return list({flow.name: flow for flow in Directory(self.segments).flows(self.all_intents())}.values())

    def segment(self, name: str) -> Segment:
        return next(segment for segment in self.segments if segment.name == name)

    def structure(self) -> object:
        return structure(self.segments, self.intents, self.kinds)


def overlaid(policy: Iterable[Intent], requests: Sequence[Request]) -> list[Intent]:
    """Of two intents for one flow, the later counts."""
    running = [intent for request in requests for intent in request.running]
    return [*policy, *running, *(intent for request in requests for intent in request.asked)]


def structure(segments: Sequence[Segment], policy: Iterable[Intent], kinds: Iterable[str]) -> object:
    """The kinds, the cabling, and the outline of the site's policy."""
    bare = {port.node: () for segment in segments for port in segment.ports}
    outline = sorted([intent.protocol, intent.allowed, len(intent.sources)] for intent in policy)
    return [linux_task.structure(segments, bare, kinds), outline]
