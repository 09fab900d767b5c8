"""Running a command where it can reach no network, and where all that it starts ends with it."""

import os


def isolated(command):
    """In network and PID namespaces of its own. Only loopback exists there."""
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    # The shell stays as PID 1, which must reap orphans.
    script = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"; exit $?'
    return [*unshare, "sh", "-c", script, "sh", *map(str, command)]


def entering(pid, network):
    """The start of a command that runs in the namespace at the path `network`, which the process `pid` holds."""
    as_its_user = [f"--target={pid}", "--user", "--preserve-credentials"] if os.geteuid() else []
    return ["nsenter", *as_its_user, f"--net={network}"]
