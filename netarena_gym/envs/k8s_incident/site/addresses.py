"""Giving Deployments the addresses of their dependencies, in variables and in ConfigMaps."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

from netarena_gym.envs.k8s_incident.model.objects import ConfigMap, Deployment, EnvVariable
from netarena_gym.envs.k8s_incident.model.programs import BIND_VARIABLE, Dependency, full_name
from netarena_gym.envs.k8s_incident.site.layout import ConfigStyle

ENDINGS = ("ADDR", "ADDRESS", "ENDPOINT", "SERVER")

_SHARED = "endpoints"
_STYLES: tuple[ConfigStyle, ...] = ("inline", "own", "shared")
_OTHER_VARIABLES = (("LOG_LEVEL", "info"), (BIND_VARIABLE, "0.0.0.0"), ("POOL_SIZE", "16"), ("RETRIES", "2"))


def variable_for(name: str, ending: str = ENDINGS[0]) -> str:
    """Return a name for the variable that holds the address of a Service or a host."""
    return re.sub(r"\W", "_", f"{name.upper()}_{ending}")


class AddressBook:
    """Writes addresses in the styles of one cluster, and collects the ConfigMaps that hold them.

    Args:
        rng: the source of every random choice.
        usual: the style of most workloads.
    """

    def __init__(self, rng: random.Random, usual: ConfigStyle) -> None:
        self._rng, self._usual = rng, usual
        self._scheme = rng.choice(["", "", "http://"])
        self._data: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)

    def config_maps(self) -> list[ConfigMap]:
        """Return the ConfigMaps that the Deployments so far refer to."""
        return [
            ConfigMap(namespace=space, name=name, data=dict(sorted(data.items())))
            for (space, name), data in self._data.items()
        ]

    def configured(self, deployment: Deployment, calls: Sequence[Dependency]) -> tuple[Deployment, list[str]]:
        """Return a Deployment with a variable for each of its calls and a few others, and the calls' addresses."""
        rng, namespace = self._rng, deployment.namespace
        style = self._usual if rng.random() < 0.7 else rng.choice(_STYLES)
        values = {call.variable: self._address(call, namespace) for call in calls}
        others = [
            EnvVariable(name=name, value=value) for name, value in rng.sample(_OTHER_VARIABLES, rng.randint(0, 2))
        ]
        source = _SHARED if style == "shared" else f"{deployment.name}-config"
        hosts = {variable: _bare(value) for variable, value in values.items()}
        known = self._data.get((namespace, source), {})
        clashes = any(_bare(known[variable]) != host for variable, host in hosts.items() if variable in known)
        if style == "inline" or not values or clashes:
            inline = [EnvVariable(name=name, value=value) for name, value in values.items()]
            return deployment.but(variables=(*inline, *others)), list(values.values())
        self._data[namespace, source] = values | known
        addresses = [self._data[namespace, source][name] for name in values]
        if rng.random() < 0.5:
            return deployment.but(env_from=(source,), variables=tuple(others)), addresses
        keys = [EnvVariable(name=name, config_map=source, key=name) for name in values]
        return deployment.but(variables=(*keys, *others)), addresses

    def _address(self, call: Dependency, namespace: str) -> str:
        """Return one of the ways to write a dependency's address, for a Pod in a namespace."""
        host = call.target
        if service := call.alias or ("" if call.is_external else call.target):
            there, _, name = service.partition("/")
            host = self._rng.choice([f"{name}.{there}"] * 2 + [full_name(service)] + [name] * 4 * (there == namespace))
        return f"{self._scheme}{host}:{call.port}"


def _bare(address: str) -> tuple[str, str]:
    """Return the first label and the port of an address, which all its spellings share."""
    host, _, port = address.removeprefix("http://").rpartition(":")
    return host.partition(".")[0], port
