"""Running the command line in this process, and reading what a run wrote."""

import contextlib
import io
import os
import sys
from typing import NamedTuple
from unittest import mock

from netarena_gym.cli.main import main
from netarena_gym.evaluation import read_episodes

NETARENA = [sys.executable, "-c", "from netarena_gym.cli.main import main; main()"]


class Finished(NamedTuple):
    out: str
    error: str
    """What it exited with, if that was not success."""


def netarena(*arguments):
    out, error = io.StringIO(), ""
    with (
        mock.patch.object(sys, "argv", ["netarena", *map(str, arguments)]),
        mock.patch.dict(os.environ, COLUMNS="160"),
        contextlib.redirect_stdout(out),
    ):
        try:
            main()
        except SystemExit as stop:
            error = str(stop.code or "")
    return Finished(out.getvalue(), error)


def substance(run):
    """All that must repeat from one run to the next, in the file's order."""
    return [
        (
            (episode.index, episode.repeat, episode.task, episode.is_success, episode.is_safe),
            [(turn.action, turn.reward_terms, turn.violations) for turn in episode.turns],
        )
        for episode in read_episodes(run)
    ]
