"""The package's shape: imports run one way, and importing it costs nothing."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

import networkx as nx

import netarena_gym
from netarena_gym.envs.registry import ENVIRONMENTS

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
BUILDS_ON = {"incident": ("routing", "dynamic_routing"), "k8s_incident": ("k8s",)}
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
                    allowed = (own[1], "linux", "tickets", "registry", *BUILDS_ON.get(own[1], ()))
                    assert module[2] in allowed, f"{path} imports another environment"


def import_graph():
    """Each module, with those of ours that it imports anywhere, also inside functions and for type checking."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }

    def resolved(parts):
        return ".".join(parts) if ".".join(parts) in paths else ".".join(parts[:-1])

    return {name: {resolved(each) for each in imported_modules(path)} & paths.keys() for name, path in paths.items()}


def test_there_is_no_import_cycle():
    graphlib.TopologicalSorter(import_graph()).prepare()


def test_no_generator_depends_on_an_oracle():
    """Improving an oracle would otherwise change which task a seed gives."""
    graph = nx.DiGraph(import_graph())
    generators = [name for name in graph if name.endswith(".generator")]
    assert len(generators) >= len(ENVIRONMENTS)
    for generator in generators:
        assert [name for name in nx.descendants(graph, generator) if name.endswith(".oracle")] == []


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_the_caller_never_imports_what_builds_networks():
    """That would patch Mininet, and reserve descriptors, in the user's own process."""
    graph = nx.DiGraph(import_graph())
    for entry in ENVIRONMENTS:
        assert "netarena_gym.emulator.network" not in nx.descendants(graph, entry.entry_point.partition(":")[0])


def test_importing_starts_nothing_and_loads_nothing_optional():
    script = """
import os, sys, gymnasium, netarena_gym
assert "NetArena/RoutingMisconfig-v0" in gymnasium.registry
assert not open(f"/proc/self/task/{os.getpid()}/children").read()
heavy = {"torch", "transformers", "trl", "stable_baselines3", "ray", "openai", "mininet"}
print(sorted(heavy & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
