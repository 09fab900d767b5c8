"""The files that the Dockerfile copies are enough to build the whole package."""

import subprocess
import sys
import zipfile

from tests.support.dockerfile import CHECKOUT, copy, instructions


def test_a_wheel_from_the_copied_files_has_the_suites(tmp_path):
    for name, arguments in instructions():
        if name == "COPY":
            copy(arguments, tmp_path)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target", "wheel"], cwd=tmp_path, check=True)
    (built,) = (tmp_path / "dist").glob("*.whl")
    suites = sorted(CHECKOUT.glob("netarena_gym/evaluation/suites/*.toml"))
    assert suites
    with zipfile.ZipFile(built) as wheel:
        for suite in suites:
            assert wheel.read(str(suite.relative_to(CHECKOUT))) == suite.read_bytes()
