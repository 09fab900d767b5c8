"""The package's optional dependencies, and the command that installs them."""

import importlib.metadata
import importlib.util
import json
import shlex
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from netarena_gym.core.errors import SetupError

_NAME = "netarena-gym"


def require_extra(extra: str, *modules: str) -> None:
    """Raise a `SetupError` that says how to install the package's `extra`, if any of `modules` is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SetupError(f"The Python package {module!r} is missing. Fix: {_install_command(extra)}")


def _install_command(extra: str) -> str:
    """Return the shell command that adds an extra to this installation, from where the package itself came."""
    pip = [sys.executable, "-m", "pip", "install"]
    try:
        installed = importlib.metadata.distribution(_NAME)
    except importlib.metadata.PackageNotFoundError:  # A clone on PYTHONPATH.
        return shlex.join([*pip, "--editable", f"{Path(__file__).parents[2]}[{extra}]"])
    if (installed.read_text("INSTALLER") or "").strip() == "uv":  # Its environments have no pip.
        pip = ["uv", "pip", "install", "--python", sys.executable]
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    folder = Path(unquote(urlsplit(origin.get("url", "")).path))
    if "dir_info" in origin and folder.is_dir():
        editable = ["--editable"] if origin["dir_info"].get("editable") else []
        return shlex.join([*pip, *editable, f"{folder}[{extra}]"])
    if vcs := origin.get("vcs_info"):
        return shlex.join([*pip, f"{_NAME}[{extra}] @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"])
    # The installed copy meets this requirement, so only the extra's packages are fetched.
    return shlex.join([*pip, f"{_NAME}[{extra}]=={installed.version}"])
