"""Too few descriptors or a full temporary folder is a `SetupError` with the fix, and never a wrong reward."""

import os
import subprocess
import sys

import pytest

from netarena_gym.envs.registry import ENVIRONMENTS
from tests.support.served import CHECKOUT, NETARENA
from tests.support.soak import soak, soak_except

NAMES = [entry.name for entry in ENVIRONMENTS]


def run(*command, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(list(map(str, command)), cwd=CHECKOUT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", soak_except(NAMES, "routing"))
def test_every_number_of_free_descriptors_gives_the_fix_or_the_right_rewards(name):
    played = run(sys.executable, "-m", "tests.host.short_of_descriptors", name)
    assert played.returncode == 0, played.stderr
    lines = played.stdout.splitlines()
    assert len(lines) > 3 and all("ulimit -n" in line for line in lines)


def test_a_hard_limit_that_no_sandbox_fits_in_is_named():
    checked = run("prlimit", "--nofile=256", *NETARENA, "doctor", "routing")
    assert checked.returncode == 1 and not checked.stderr
    assert "needs 1024 file descriptors, and may have 256. Fix: raise the limit with `ulimit -n" in checked.stdout


@pytest.mark.parametrize("name", [soak(name) for name in NAMES])
def test_the_lowest_hard_limit_that_is_accepted_is_enough_at_default_sizes(name, tmp_path):
    arguments = f"eval {name} --agent oracle --level 3 --episodes 3 --workers 1 --out {tmp_path}".split()
    played = run("prlimit", "--nofile=1024", *NETARENA, *arguments)
    assert played.returncode == 0, played.stderr
    assert '"safe_success_rate": 1.0' in (tmp_path / "summary.json").read_text()


@pytest.mark.soak
def test_a_network_that_outgrows_the_hard_limit_is_named():
    script = """
import gymnasium, netarena_gym
gymnasium.make("NetArena/RoutingMisconfig-v0", level=1, routers=10, subnets=20, hosts_per_subnet=12).reset(seed=0)
"""
    last = run("prlimit", "--nofile=1024", sys.executable, "-c", script).stderr.splitlines()[-1]
    assert "SetupError: The process has run out of file descriptors" in last


@pytest.mark.parametrize("size", ["20m", soak("210m")])
def test_k8s_says_when_its_temporary_folder_is_too_small(size, tmp_path):
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    mounted = [
        "unshare",
        *as_root,
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size={size} x "$TMPDIR" && exec "$@"',
        "-",
    ]
    checked = run(*mounted, *NETARENA, "doctor", "k8s", TMPDIR=str(tmp_path), NETARENA_CONTROL_PLANE=str(tmp_path))
    refusal = f"{tmp_path} has 20 MB free. Fix: make room, or set TMPDIR"
    assert (refusal if size == "20m" else "played and solved") in checked.stdout, checked.stdout
    assert not checked.stderr
