"""Play the oracle with fewer and fewer descriptors: `python -m tests.host.short_of_descriptors ENV`.

It prints each outcome, until the first episode that has enough.
"""

import contextlib
import itertools
import os
import resource
import sys

from netarena_gym import SetupError
from netarena_gym.envs import registry
from tests.support.sizes import small


@contextlib.contextmanager
def only_free(count):
    held = []
    with contextlib.suppress(OSError):
        while True:
            held.append(os.dup(0))
    for descriptor in held[:count]:
        os.close(descriptor)
    try:
        yield
    finally:
        for descriptor in held[count:]:
            os.close(descriptor)


def play(env, scarce_from, free):
    """The oracle's rewards, with only `free` descriptors from the reset on, or from the first step on."""
    with only_free(free) if scarce_from == "reset" else contextlib.nullcontext():
        env.reset(seed=0)
        with only_free(free) if scarce_from == "step" else contextlib.nullcontext():
            return [env.step(action)[1] for action in env.unwrapped.solution()]


def main(name):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with registry.make(name, **small(name)) as first:  # It also keeps a control plane running.
        expected = play(first, None, 0)
        for scarce_from in ("reset", "step"):
            for free in itertools.count():
                with registry.make(name, **small(name)) as env:
                    try:
                        assert play(env, scarce_from, free) == expected, (scarce_from, free)
                        break
                    except SetupError as error:
                        print(scarce_from, free, error, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
