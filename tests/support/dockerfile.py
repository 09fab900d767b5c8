"""The Dockerfile's steps, carried out without Docker.

`make debian-13 COMMAND='python3 -m tests.support.dockerfile'` runs them all in a fresh tree, and tries the result.
"""

import json
import os
import pwd
import secrets
import shutil
import string
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
_SERVER_START_SECONDS = 120


def instructions():
    """Each instruction's name, and the rest of its line."""
    lines = (CHECKOUT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line.strip() and not line.startswith("#")]


def copy(arguments, folder):
    """Do as `COPY` does. A link within a copied folder stays a link."""
    *patterns, target = arguments.split()
    (folder / target).mkdir(parents=True, exist_ok=True)
    for pattern in patterns:
        sources = sorted(CHECKOUT.glob(pattern))
        assert sources, f"the Dockerfile copies {pattern}, which is missing"
        for source in sources:
            if source.is_dir():
                shutil.copytree(source, folder / target, symlinks=True, dirs_exist_ok=True)
            else:
                assert target.endswith("/"), "a file is copied into a folder"
                shutil.copy(source, folder / target)


def build():
    """Carry out the instructions on this system. Return the `CMD`, the port, and `subprocess`'s arguments for them."""
    context = {"cwd": Path("/"), "env": dict(os.environ)}
    for name, arguments in instructions():
        print(name, arguments, flush=True)
        match name:
            case "FROM":
                assert arguments == "debian:13-slim", "the tree no longer stands for the base image"
            case "WORKDIR":
                context["cwd"] /= arguments
                context["cwd"].mkdir(parents=True)
            case "COPY":
                copy(arguments, context["cwd"])
            case "RUN":
                subprocess.run(arguments, shell=True, check=True, **context)
            case "ENV":
                variable, value = arguments.split("=", 1)
                context["env"][variable] = string.Template(value).substitute(context["env"])
            case "USER":
                account = pwd.getpwnam(arguments)
                context |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
                context["env"]["HOME"] = account.pw_dir
            case "EXPOSE":
                port = int(arguments)
            case "CMD":
                command = json.loads(arguments)
            case _:
                raise NotImplementedError(name)
    return command, port, context


def try_out(command, port, context):
    """Play every environment, and then a shipped suite through the server, on a network that has only loopback."""
    os.unshare(os.CLONE_NEWNET)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["netarena", "doctor"], check=True, **context)
    context["env"]["NETARENA_TOKEN"] = secrets.token_hex()
    address, deadline = f"http://127.0.0.1:{port}", time.monotonic() + _SERVER_START_SECONDS
    with subprocess.Popen(command, **context) as server:
        try:
            while not _answers(address):
                assert server.poll() is None and time.monotonic() < deadline, "the server has not started"
                time.sleep(0.5)
            run = Path(context["env"]["HOME"], "run")
            play = ["netarena", "eval", "full", "--agent", "oracle", "--episodes", "5", "--server", address]
            subprocess.run([*play, "--out", run], check=True, **context)
        finally:
            server.terminate()
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["episodes"], summary["safe_success_rate"]) == (5, 1), summary


def _answers(address):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).close()
    except OSError as error:
        return isinstance(error, urllib.error.HTTPError)
    return True


if __name__ == "__main__":
    if not Path("/.debian-tree").exists():
        sys.exit("This installs packages and adds a user. Run it through `make debian-13`.")
    try_out(*build())
