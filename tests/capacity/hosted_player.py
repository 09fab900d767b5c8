"""Plays actions as if on another kind of host. Run as a script, since it gives up rights for good.

Arguments: what the host refuses ("namespaces", "landlock"), and "ordinary" to stop being root. Each line of input is
an action in JSON, or null for the solution, answered by its observation.
"""

import errno
import json
import os
import sys
from pathlib import Path

import gymnasium as gym

import netarena_gym
from netarena_gym.sandbox import linux, seccomp

ORDINARY_USER = 4242


def refuse(wanted):
    """As a container's default seccomp profile does."""
    rules = seccomp.Filter(seccomp.ALLOW)
    if "namespaces" in wanted:
        rules.add(seccomp.fail_with(errno.EPERM), "unshare")
        rules.add(seccomp.fail_with(errno.ENOSYS), "clone3")
        new_user = seccomp.argument_matches(0, linux.CLONE_NEWUSER, linux.CLONE_NEWUSER)
        rules.add(seccomp.fail_with(errno.EPERM), "clone", when=[new_user])
    if "landlock" in wanted:
        rules.add(seccomp.fail_with(errno.ENOSYS), "landlock_create_ruleset")
    rules.load()


def become_ordinary():
    """Python may lie in root's closed home. In a mount namespace of our own, a way to it is opened first."""
    linux.unshare(linux.CLONE_NEWNS)
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    folders = sorted({Path(sys.base_prefix), Path(sys.prefix), Path(netarena_gym.__file__).parent})
    handles = {folder: os.open(folder, os.O_PATH) for folder in folders}
    closed = {parent for folder in folders for parent in folder.parents if not parent.stat().st_mode & 0o001}
    for parent in sorted(closed):
        if parent.exists():
            linux.mount("tmpfs", str(parent), "tmpfs", options="mode=755")
    for folder, handle in handles.items():
        if not folder.exists():
            folder.mkdir(parents=True)
            linux.mount(f"/proc/self/fd/{handle}", str(folder), flags=linux.MS_BIND | linux.MS_REC)
    os.chdir("/")
    os.setgroups([])
    os.setresgid(*[ORDINARY_USER] * 3)
    os.setresuid(*[ORDINARY_USER] * 3)
    linux.prctl(linux.PR_SET_DUMPABLE, 1)


def main():
    if "ordinary" in sys.argv and os.geteuid() == 0:
        become_ordinary()
    refuse(sys.argv)
    with gym.make("NetArena/CapacityPlanning-v0", max_steps=1000) as env:
        try:
            env.reset(seed=0)
        except netarena_gym.SetupError as error:
            sys.exit(f"SetupError: {error}")
        for line in sys.stdin:
            action = json.loads(line) or env.unwrapped.solution()[-1]
            observation, _, terminated, _, _ = env.step(action)
            print(json.dumps(observation), flush=True)
            if terminated:
                env.reset(seed=0)


if __name__ == "__main__":
    main()
