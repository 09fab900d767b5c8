"""The package's shape: imports run one way, and importing it costs nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import netarena_gym

LAYERS = [
    "cli",
    "serving",
    "training",
    "evaluation",
    "agents",
    "wrappers",
    "remote",
    "extend",
    "envs",
    "emulator",
    "netmodel",
    "sandbox",
    "core",
]
PACKAGE = Path(netarena_gym.__file__).parent


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_run_down_the_layers():
    for path in PACKAGE.glob("*/**/*.py"):
        own = path.relative_to(PACKAGE).parts
        for module in imported_modules(path):
            if module[0] == "netarena_gym" and len(module) > 1:
                assert LAYERS.index(module[1]) >= LAYERS.index(own[0]), f"{path} imports {'.'.join(module)}"
                if own[0] == module[1] == "envs":
                    assert module[2] in (own[1], "linux", "registry"), f"{path} imports another environment"


def test_importing_starts_nothing_and_loads_nothing_optional():
    script = """
import os, sys, gymnasium, netarena_gym
assert "NetArena/RoutingMisconfig-v0" in gymnasium.registry
assert not open(f"/proc/self/task/{os.getpid()}/children").read()
heavy = {"torch", "transformers", "trl", "stable_baselines3", "ray", "openai", "mininet", "kubernetes", "scipy"}
print(sorted(heavy & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
