"""Installed from a wheel or a git URL, away from the checkout, it plays for root and for an ordinary user."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
NOBODY = 65534
PIP = [sys.executable, "-m", "pip", "--quiet"]
EPISODE = """
import os, gymnasium, netarena_gym
with gymnasium.make("NetArena/RoutingMisconfig-v0", level=3) as env:
    env.reset(seed=1)
    assert "Read-only file system" in env.step("r0: touch /bin/x")[0]
    for action in env.unwrapped.solution():
        *_, info = env.step(action)
print(os.geteuid(), os.path.dirname(netarena_gym.__path__[0]), info["is_success"] and info["is_safe"])
"""


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as made:
        os.chmod(made, 0o755)
        yield Path(made)


@pytest.fixture(scope="module", params=["wheel", "git"])
def source(request, folder):
    if request.param == "git":
        return f"git+{CHECKOUT.as_uri()}"
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT], check=True)
    return str(next(folder.glob("*.whl")))


@pytest.fixture(scope="module")
def installed(source, folder):
    target = folder / source[:3].strip("/")
    subprocess.run([*PIP, "install", "--no-deps", "--target", target, source], check=True, umask=0o022)
    return target


def play(command, folder, **environment):
    result = subprocess.run(
        command, cwd=folder, env={"PATH": "/usr/bin:/bin", **environment}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_as_the_current_user(installed, folder):
    played = play([sys.executable, "-c", EPISODE], folder, PYTHONPATH=str(installed))
    assert played == [str(os.geteuid()), str(installed), "True"]


def test_a_missing_extras_command_fits_the_installation(source, installed, folder):
    script = """
from netarena_gym.core.extras import require_extra
try:
    require_extra("pandas", "no_such_module")
except Exception as error:
    print(str(error).partition("Fix: ")[2])
"""
    *pip, wanted = shlex.split(" ".join(play([sys.executable, "-c", script], folder, PYTHONPATH=str(installed))))
    assert pip == [sys.executable, "-m", "pip", "install"]
    assert wanted.startswith(f"netarena-gym[pandas]{f' @ {source}@' if source.startswith('git') else '==0.'}")
    if not source.startswith("git"):  # pip takes the installed copy, and looks for no package of that name.
        play([*pip, "--dry-run", "--no-index", wanted], folder, PYTHONPATH=str(installed))


@pytest.mark.skipif(os.geteuid() != 0, reason="the other test has already run as an ordinary user")
def test_as_an_ordinary_user(installed, folder):
    """Python and the dependencies may live where only root can go, so they are mounted in view, privately."""
    python, libraries = folder / "python", folder / "libraries"
    python.mkdir(exist_ok=True)
    libraries.mkdir(exist_ok=True)
    interpreter = python / Path(sys.executable).resolve().relative_to(Path(sys.base_prefix).resolve())
    steps = [
        ["mount", "--bind", sys.base_prefix, python],
        ["mount", "--bind", sysconfig.get_path("purelib"), libraries],
        ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", interpreter, "-c", EPISODE],
    ]
    script = " && ".join(shlex.join(map(str, step)) for step in steps)
    paths = {"PYTHONPATH": f"{installed}:{libraries}", "LD_LIBRARY_PATH": str(python / "lib")}
    assert play(["unshare", "--mount", "sh", "-c", script], folder, **paths) == [str(NOBODY), str(installed), "True"]


@pytest.mark.soak
def test_its_declared_dependencies_are_enough(source, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", source], check=True)
    played = play([tmp_path / "venv/bin/netarena", "doctor"], tmp_path, HOME=str(Path.home()))
    assert "ok" in played and "FAILED" not in played
