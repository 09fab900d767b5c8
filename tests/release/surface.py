"""The public surface as data: names, their parameters and members, each environment's options, and the flags."""

import dataclasses
import importlib
import inspect

import gymnasium as gym
import typer.main
from pydantic import BaseModel

from netarena_gym.cli.main import build_app
from netarena_gym.envs.registry import ENVIRONMENTS

MODULES = [
    "netarena_gym",
    *(f"netarena_gym.{name}" for name in ["agents", "evaluation", "extend", "training", "wrappers"]),
]


def surface():
    names = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            names |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    return {
        "names": names,
        "environments": {entry.name: _environment(entry.id) for entry in ENVIRONMENTS},
        "commands": {name: _flags(each) for name, each in typer.main.get_command(build_app()).commands.items()},
    }


def _describe(name, thing):
    """Each public name with its parameters, which are None for what is not called."""
    if not inspect.isclass(thing):
        return {name: _parameters(thing)}
    described = {name: _parameters(thing.__init__) if _is_ours(thing.__init__) else None}
    if issubclass(thing, BaseModel):
        described |= {f"{name}.{field}": None for field in thing.model_fields}
    elif dataclasses.is_dataclass(thing):
        described[name] = _parameters(thing.__init__)
        described |= {f"{name}.{field.name}": None for field in dataclasses.fields(thing)}
    for base in filter(_is_ours, reversed(thing.__mro__)):
        for member in vars(base):
            if member == "__call__" or not member.startswith(("_", "model_")):
                described[f"{name}.{member}"] = _parameters(getattr(thing, member))
    return described


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("netarena_gym")


def _parameters(function):
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    parameters = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name.lower(), _default(each.default)] for each in parameters]


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, str | int | float | tuple | None) else "optional"


def _environment(env_id):
    with gym.make(env_id) as env:
        core = env.unwrapped
        return {"id": env_id, "options": core.options.model_dump(mode="json"), "kinds": sorted(core.catalogue())}


def _flags(command):
    flags = {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        spellings = [f"argument {arguments.index(each)}"] if each in arguments else each.opts + each.secondary_opts
        flags |= dict.fromkeys(spellings, "required" if each.required else _default(each.default))
    return flags
