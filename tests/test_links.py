"""No link has one interface index at both ends, since older kernels would be slow to report its carrier."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from netarena_gym.envs import registry
from netarena_gym.sandbox.host import find_programs
from tests.support.isolation import entering
from tests.support.processes import descendants
from tests.support.soak import soak

SIZES = {
    "routing": {"routers": 6},
    "dynamic-routing": {"routers": 5},
    "buildout": {"routers": 4},
    "incident": {"nodes": 12},
    "k8s": {"services": 5},
    "k8s-incident": {"services": 5},
}


def veth_ends(pids):
    """Both indexes of each veth in the network namespaces that these processes hold open."""
    held = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            held |= {os.readlink(path): (pid, path) for path in Path(f"/proc/{pid}/fd").iterdir()}
    ip = [find_programs({"ip": "iproute2"})["ip"], "-json", "link", "show", "type", "veth"]
    for pid, path in (place for name, place in held.items() if name.startswith("net:")):
        shown = subprocess.run([*entering(pid, path), *ip], capture_output=True, check=True).stdout
        yield from ((link["ifindex"], link["link_index"]) for link in json.loads(shown) if link)


@pytest.mark.parametrize(
    ("name", "seeds"), [("routing", [0, 1]), ("k8s", [0]), *(soak(each, range(4)) for each in SIZES)]
)
def test_the_ends_of_a_link_differ(name, seeds):
    others = descendants()
    with registry.make(name, level=1, **SIZES[name]) as env:
        for seed in seeds:
            env.reset(seed=seed)
            ends = list(veth_ends(descendants() - others))
            assert len(ends) >= 8
            assert not [pair for pair in ends if pair[0] == pair[1]]
