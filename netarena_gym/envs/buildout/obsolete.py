"""The settings that a task's requests make obsolete, and the network that is left once they are removed."""

from collections.abc import Iterable, Iterator

from netarena_gym.envs.buildout.steps import Settings, Step
from netarena_gym.envs.buildout.task import BuildoutTask, ChangeRequest
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.envs.linux.intents import Directory
from netarena_gym.netmodel.addresses import contains
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.settings import Setting

_ADDRESS_FIELDS = ("prefix", "via", "source", "destination", "address", "to_address")


def request_steps(task: BuildoutTask) -> list[Step]:
    """Return the steps that meet all the requests, in order."""
    return [step for request in task.requests for step in request.steps]


def clean_up_steps(task: BuildoutTask) -> list[Step]:
    """Return the steps that remove the start's obsolete settings which the requests' own steps leave in place."""
    return [
        Step(node=node, removed=setting)
        for node, settings in after(task, request_steps(task)).items()
        for setting in settings
        if node not in task.look_only and setting in task.start[node]
        if any(_makes_obsolete(task, request, setting) for request in task.requests)
    ]


def after(task: BuildoutTask, steps: Iterable[Step]) -> dict[str, Settings]:
    """Return each node's settings after these steps."""
    settings = dict(task.start)
    for step in steps:
        settings[step.node] = step.applied_to(settings[step.node])
    return settings


def _makes_obsolete(task: BuildoutTask, request: ChangeRequest, setting: Setting) -> bool:
    """Return whether a setting names a renumbered prefix, or lets the outside in to a server that is replaced."""
    if request.renumbering:
        return any(contains(request.renumbering.old, value) for value in _addresses(setting))
    if request.relieved and isinstance(setting, FirewallRule) and setting.target == "ACCEPT":
        server = Directory(task.segments).hosts[request.relieved].address
        opened = setting.source, setting.destination, setting.protocol, setting.port
        return any(opened == (task.segment(OUTSIDE).subnet, f"{server}/32", i.protocol, i.port) for i in request.asked)
    return False


def _addresses(setting: Setting) -> Iterator[str]:
    """Yield the addresses and prefixes that a setting names."""
    return (value for name, value in setting if name in _ADDRESS_FIELDS and value)
