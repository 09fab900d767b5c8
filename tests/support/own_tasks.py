"""The examples of users' own tasks, loaded for one test and then forgotten."""

import sys
from pathlib import Path

import gymnasium as gym
import pytest

from netarena_gym.core import plugins
from netarena_gym.envs.routing.faults import CATALOG

EXAMPLES = Path(__file__).parents[2] / "envs"
FAULT_FILE, DMZ_FILE = EXAMPLES / "stray_host_route.py", EXAMPLES / "dmz.py"
DMZ = "Example/Dmz-v0"
WITH_FAULT = {"kinds": ["stray_host_route"], "level": 1, "routers": 1, "subnets": 3, "hosts_per_subnet": 2}
OWN_TASKS = [pytest.param("routing", WITH_FAULT, id="fault"), pytest.param(DMZ, {"level": 1}, id="environment")]


@pytest.fixture
def forgetful(monkeypatch):
    """What a test defines, registers or loads is gone after it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = [(table, dict(table)) for table in (CATALOG, gym.registry)]
    yield
    for table, entries in before:
        table.clear()
        table.update(entries)
    plugins._import.cache_clear()
    for name in (FAULT_FILE.stem, DMZ_FILE.stem):
        sys.modules.pop(name, None)


@pytest.fixture
def examples(forgetful, monkeypatch):
    monkeypatch.setenv(plugins.VARIABLE, f"{FAULT_FILE}, {DMZ_FILE}")
