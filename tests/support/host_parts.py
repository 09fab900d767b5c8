"""Telling a test that fails for want of a part of the host from one that has found a fault."""

import functools
import importlib.util
import json
import os
import re
import subprocess
import sys

from netarena_gym.envs.registry import ENVIRONMENTS

_VARIABLES = dict(os.environ)  # A test may have changed them, to hide a part on purpose.
_START_EACH = """
import json
from netarena_gym import SetupError
from netarena_gym.envs import registry
reasons = {}
for entry in registry.ENVIRONMENTS:
    try:
        with registry.make(entry.name) as env:
            env.reset(seed=0, options={"level": 1})
    except SetupError as error:
        reasons[entry.name] = str(error)
    except Exception:
        pass  # That is a fault, for which no test is skipped.
print(json.dumps(reasons))
"""
_NEEDS_TORCH = re.compile(
    r"(No module named|The Python package) '(torch|accelerate|datasets|matplotlib|peft|sb3_contrib|stable_baselines3|"
    r"tokenizers|transformers|trl)'"
)


@functools.cache
def unavailable():
    """The environments that cannot run here, each with the reason."""
    started = subprocess.run([sys.executable, "-c", _START_EACH], env=_VARIABLES, capture_output=True, text=True)
    return {} if started.returncode else json.loads(started.stdout)


def environments_of(node):
    """The environments that a test names: by its folder, in its ID, or with the mark `needs`."""
    words = set(re.findall(r"[\w-]+", node.nodeid.replace("_", "-")))
    marked = {name for mark in node.iter_markers("needs") for name in mark.args}
    return marked | {
        entry.name
        for entry in ENVIRONMENTS
        if entry.id in node.nodeid or any(f"-{entry.name}-" in f"-{word}-" for word in words)
    }


def missing_part(node, failure):
    """The reason to skip a test or a file that has failed with this text, or None if the host has all that it needs."""
    if _NEEDS_TORCH.search(failure) and not importlib.util.find_spec("torch"):
        return "PyTorch is not installed. Fix: make test TORCH=pypi"
    for name, reason in unavailable().items():
        if name in environments_of(node) or reason in failure:
            return f"{name} cannot run here: {reason}"
    return None
