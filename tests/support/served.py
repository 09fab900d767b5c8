"""A real `netarena serve` on loopback."""

import contextlib
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from netarena_gym.envs.registry import ENVIRONMENTS
from tests.support.runs import NETARENA

CHECKOUT = Path(__file__).parents[2]
LAMPS = "NetArenaTests/ServedLamps-v0"
WITH_LAMPS = {"NETARENA_PLUGINS": "tests.support.lamps_plugin", "PYTHONPATH": str(CHECKOUT)}


class Server(NamedTuple):
    url: str
    process: subprocess.Popen


@contextlib.contextmanager
def served(*arguments, port=0, token=""):
    """Besides the real environments it offers `LAMPS`, which this process does not know."""
    command = [*NETARENA, "serve", "--port", str(port), *map(str, arguments)]
    variables = {**os.environ, **WITH_LAMPS, "NETARENA_TOKEN": token}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Serving "), line
            yield Server(line.split()[-1], process)
        finally:
            process.terminate()


def entries(*in_every_run):
    """Every environment, as a test's parameters. The server treats all alike, so most wait for `make soak`."""
    return [
        pytest.param(entry, id=entry.name, marks=() if entry.name in in_every_run else pytest.mark.soak)
        for entry in ENVIRONMENTS
    ]
