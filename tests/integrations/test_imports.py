"""It runs in every trainer's venv."""

import subprocess
import sys


def test_only_an_adapter_imports_its_trainer():
    script = """
import sys, netarena_gym, netarena_gym.training, netarena_gym.training.dataset
print(sorted({"inspect_ai", "skyrl", "skyrl_gym", "verifiers", "verl"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
