"""A test of a part that the host lacks is skipped with the reason, and no other failure is."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.served import CHECKOUT

TESTS = """
import pytest
from netarena_gym.envs import registry

def test_that_meets_the_error():
    registry.make("k8s").reset(seed=0)

@pytest.mark.needs("k8s")
def test_that_is_marked():
    assert False

@pytest.mark.parametrize("name", ["NetArena/K8sPolicy-v0", "capacity"])
def test_of(name):
    assert False
"""


@pytest.mark.soak
@pytest.mark.parametrize(("ci", "outcome"), [("", "1 failed, 3 skipped"), ("true", "4 failed")])
def test_without_the_kubernetes_programs(tmp_path, ci, outcome):
    shutil.copy(CHECKOUT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_some.py").write_text(TESTS)
    variables = {**os.environ, "CI": ci, "NETARENA_CACHE": str(tmp_path), "PYTHONPATH": str(CHECKOUT)}
    command = [sys.executable, "-m", "pytest", "-rs", "--tb=no"]
    output = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True).stdout
    assert outcome in output
    assert ("k8s cannot run here: The Kubernetes environment needs kubectl" in output) == (not ci)
