"""The virtual clock of FRR's daemons, which stands still until `Clock.advance()` moves it.

They read it through libfaketime. No timer runs out because the host is busy or the agent thinks, and FRR's usual timers
cost no real time.
"""

import os

from netarena_gym.envs.dynamic_routing.frr.paths import CLOCK_LIBRARY
from netarena_gym.sandbox.root import HOMES

_FILE, _SEEN_AS = f"{HOMES}/clock", "/etc/clock"
_START = 1_750_000_000


class Clock:
    """A virtual clock, kept in a file that libfaketime reads.

    To follow this clock, a daemon is started with `Clock.files` mounted and `Clock.environment` set.
    """

    files = {_SEEN_AS: _FILE}  # noqa: RUF012
    environment = {  # noqa: RUF012
        "LD_PRELOAD": CLOCK_LIBRARY,
        "FAKETIME_TIMESTAMP_FILE": _SEEN_AS,
        "FAKETIME_FMT": "%s",
        "FAKETIME_NO_CACHE": "1",
        "NO_FAKE_STAT": "1",
        "TZ": "UTC0",
    }

    def __init__(self) -> None:
        self._file = os.open(_FILE, os.O_CREAT | os.O_WRONLY, 0o644)
        self.restart()

    def restart(self) -> None:
        """Set the clock back to the start of an episode."""
        self.seconds = 0.0
        self.advance(0)

    def advance(self, seconds: float) -> None:
        """Move the clock forward. A daemon notices when something next wakes it.

        Callers step by multiples of half a second, which floats hold exactly.
        """
        self.seconds += seconds
        os.pwrite(self._file, f"{_START + self.seconds:.2f}\n".encode(), 0)
