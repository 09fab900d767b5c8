"""Run one trainer's tests with no route out and no telemetry: `python -m tests.integrations.run NAME [OPTIONS]`."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.isolation import isolated

FOLDER = Path(__file__).parent
SETTINGS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "PRIME_RUNS_MODE": "disabled",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_MODE": "disabled",
    # Ray is patient with slow workers.
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
}


def main(name, *options):
    # The conftest.py above this folder needs the development venv.
    pytest = [sys.executable, "-m", "pytest", "-q", "--confcutdir", FOLDER, *options]
    pytest += [FOLDER / "test_imports.py", FOLDER / f"test_{name}.py"]
    with tempfile.TemporaryDirectory() as home:  # The trainers' caches go here. Ray's sockets need a short path.
        variables = {
            **SETTINGS,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/sbin",
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }
        return subprocess.run(isolated(pytest), env=variables).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
