"""A build-out task: a working network, the traffic that it carries, and requests, each with a reference solution."""

from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import Field, model_validator

from netarena_gym.core.task import TaskData
from netarena_gym.envs.buildout.steps import Settings, Step
from netarena_gym.envs.linux import task as linux_task
from netarena_gym.envs.linux.intents import Directory, Intent
from netarena_gym.envs.linux.options import SizeOptions
from netarena_gym.netmodel.addresses import contains, offset, span
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.topology import Cidr, Name, Segment


class BuildoutOptions(SizeOptions):
    """The size options of the Linux networks, with a smaller maximum number of nodes than routing has."""

    max_nodes = 80  # Generating a task simulates every flow at every step, which takes seconds at this size.


class Detour(TaskData):
    """A demand to take one subnet's traffic off a link, while another subnet's traffic stays on it.

    Args:
        link: The name of the link between two routers.
        source: The name of the subnet whose traffic to `target` must avoid the link.
        target: The name of the subnet that both send to.
        staying: The name of the subnet whose traffic to `target` must still cross the link.
    """

    link: Name
    source: Name
    target: Name
    staying: Name


class Renumbering(TaskData):
    """The move of the subnet `lan` from the prefix `old` to the prefix `new`."""

    lan: Name
    old: Cidr
    new: Cidr

    def moved(self, address: str) -> str:
        """Return an address or prefix at its place in the new subnet, or unchanged if it is not in the old one."""
        bare, slash, length = address.partition("/")
        if not contains(self.old, address):
            return address
        return offset(self.new, span(bare)[0] - span(self.old)[0]) + slash + length


class ChangeRequest(TaskData):
    """One change that the agent is asked to make. The brief shows `text`, and the other fields say how it is graded."""

    kind: str
    text: str
    concerns: tuple[Name, ...] = ()
    """The subnets, links and nodes that the text names."""
    running: tuple[Intent, ...] = ()
    """Traffic near the change that has to stay as it is, so that a change that is too wide is seen."""
    asked: tuple[Intent, ...] = ()
    """The traffic that must work, or be blocked, once the request is met."""
    newcomers: tuple[Name, ...] = ()
    """Nodes that start with no configuration."""
    relieved: Name | None = None
    """A server that is being replaced. Until the request is met, it or its successor may answer its clients."""
    drained: Name | None = None
    """A link that must end up carrying nothing."""
    detour: Detour | None = None
    renumbering: Renumbering | None = None
    steps: tuple[Step, ...] = ()
    """The reference solution, which meets the request safely. The agent may choose any other."""


class BuildoutTask(linux_task.LinuxTask):
    """A working network, and one to three requests to change it."""

    start: dict[Name, Settings] = Field(max_length=BuildoutOptions.max_nodes)
    """Each node's settings at the start of the episode."""
    intents: tuple[Intent, ...]
    """The intents of the site's policy. Those of the requests override them."""
    requests: tuple[ChangeRequest, ...] = Field(min_length=1, max_length=3)
    """The requests, in an order in which their steps are safe."""
    look_only: tuple[Name, ...]
    """The read-only nodes."""
    probe_seed: int

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        """Refuse a task that names a node, subnet or link which its cabling lacks."""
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
        """Return the intents of the policy and of the requests. Of two for the same flow, the later counts."""
        return merged_intents(self.intents, self.requests)

    def flows(self) -> list[Flow]:
        """Return the flows as they must be once every request is met, but with the addresses of the start."""
        return list({flow.name: flow for flow in Directory(self.segments).flows(self.all_intents())}.values())

    def renumberings(self) -> list[Renumbering]:
        """Return the renumberings that the task's requests ask for."""
        return [request.renumbering for request in self.requests if request.renumbering]

    def segment(self, name: str) -> Segment:
        """Return the subnet or link of this name."""
        return next(segment for segment in self.segments if segment.name == name)

    def structure(self) -> object:
        return structure(self.segments, self.intents, self.kinds)


def merged_intents(policy: Iterable[Intent], requests: Sequence[ChangeRequest]) -> list[Intent]:
    """Return the policy's intents and then the requests'. Of two for the same flow, the later counts."""
    running = [intent for request in requests for intent in request.running]
    return [*policy, *running, *(intent for request in requests for intent in request.asked)]


def structure(segments: Sequence[Segment], policy: Iterable[Intent], kinds: Iterable[str]) -> object:
    """Return what decides a task's split: its kinds, its cabling, and the outline of the site's policy."""
    bare = {port.node: () for segment in segments for port in segment.ports}
    outline = sorted([intent.protocol, intent.allowed, len(intent.sources)] for intent in policy)
    return [linux_task.structure(segments, bare, kinds), outline]
