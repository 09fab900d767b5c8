"""What `make` does on other hosts. Stand-ins for apt, pip and the Pythons record how they are called."""

import os
import shutil
import subprocess

import pytest

from tests.support.served import CHECKOUT


@pytest.fixture
def clone(tmp_path):
    shutil.copytree(CHECKOUT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", "constraints.txt", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, tmp_path)
    program(tmp_path / "scripts/apt-install", 'echo "apt $*" >> calls')
    return tmp_path


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def debians_python(path, version):
    """It has no `ensurepip`."""
    return program(
        path, f'case "$2" in *ensurepip*) exit 1;; *-venv*) echo python{version}-venv;; *) echo {version};; esac'
    )


def run(clone, *command, **variables):
    environment = {"PATH": f"{clone}/bin:{os.environ['PATH']}", **variables}
    result = subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True)
    calls = clone / "calls"
    return result.returncode, result.stdout + result.stderr, calls.read_text().splitlines() if calls.exists() else []


@pytest.mark.parametrize("target", ["demo", "test", "setup", "integrations"])
@pytest.mark.parametrize("version", ["3.10", "3.15", None])
def test_another_python_is_refused_before_anything_is_installed(clone, target, version):
    if version:
        debians_python(clone / "bin/other", version)
    shutil.copytree(CHECKOUT / "tests/integrations/requirements", clone / "tests/integrations/requirements")
    status, output, calls = run(clone, "make", target, "PYTHON=other")
    assert status and f"other is {version or 'not installed'}. Name one" in output
    assert calls == [] and not (clone / ".venv").exists()


def test_the_venv_package_is_that_of_the_named_python(clone):
    debians_python(clone / "bin/other", "3.14")
    status, _, (call,) = run(clone, "make", "packages", "PYTHON=other")
    assert status == 0 and call.endswith(" python3.14-venv")


def test_an_existing_venv_keeps_its_python_and_is_not_taken_for_another(clone):
    debians_python(clone / "bin/python3", "3.10")
    debians_python(clone / "bin/other", "3.13")
    debians_python(clone / ".venv/bin/python", "3.12")
    (clone / ".venv/pyvenv.cfg").touch()
    assert run(clone, "make", "packages")[0] == 0
    status, output, _ = run(clone, "make", "packages", "PYTHON=other")
    assert status and ".venv was made with another Python" in output


CPU_BUILD = "torch==2.13.0+cpu"
FROM_ITS_INDEX = f"--retries 1 --index-url https://download.pytorch.org/whl/cpu {CPU_BUILD}"


@pytest.mark.parametrize(
    ("has_gpu", "choice", "answers", "expected"),
    [
        (False, "", "*", [CPU_BUILD]),
        (False, "", "*index-url*", [CPU_BUILD, FROM_ITS_INDEX]),
        (False, "", "torch", [CPU_BUILD, FROM_ITS_INDEX, "failed"]),
        (False, "pypi", "*", ["torch"]),
        (True, "", "*", ["torch"]),
    ],
)
def test_cuda_comes_only_with_a_gpu_or_on_request(clone, has_gpu, choice, answers, expected):
    program(clone / "bin/nvidia-smi", f"exit {0 if has_gpu else 9}")
    program(clone / "bin/pip", f'echo "$*" >> calls; case "$*" in {answers}) ;; *) exit 1;; esac')
    status, output, calls = run(clone, "scripts/install-torch", "pip", TORCH=choice)
    assert calls + ["failed"] * bool(status) == expected
    assert ("TORCH=pypi" in output) == bool(status)
