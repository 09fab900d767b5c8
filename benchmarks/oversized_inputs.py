"""How quickly each input past a limit is refused: `python benchmarks/oversized_inputs.py [READER...]`.

Each is given to a process of its own, whose address space is capped at 500 MB. The CPU time starts once the package is
imported, and the time of that import is printed first. The inputs are those of the tests.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

CAP_BYTES, MAX_SECONDS = 500 * 10**6, 1.0


def in_a_child(action):
    """Whether the action returned true in a forked process."""
    if not (child := os.fork()):
        try:
            os._exit(0 if action() else 1)
        except BaseException as error:
            print(repr(error)[:200], flush=True)
            os._exit(1)
    return not os.waitpid(child, 0)[1]


def measure(oversized, case, path):
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    start = time.process_time()
    is_right = oversized.CASES[case][1] in oversized.refusal(case, path)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 10**6
    print(f"{': '.join(case):42} {seconds:5.2f} {peak:7.0f}", flush=True)
    return is_right and seconds <= MAX_SECONDS


def main():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    import netarena_gym.envs.capacity.env
    import netarena_gym.envs.dynamic_routing.env
    import netarena_gym.envs.routing.env
    import netarena_gym.evaluation.run  # noqa: F401
    from tests.support import oversized

    print(f"The imports took {time.process_time():.2f} s of CPU.\n{'':42} CPU s peak MB", flush=True)
    failed = []
    for case in (case for case in oversized.CASES if case[0] in (sys.argv[1:] or case)):
        with tempfile.TemporaryDirectory() as folder:
            in_a_child(lambda: oversized.written(folder, case))  # noqa: B023
            if not in_a_child(lambda: measure(oversized, case, Path(folder) / "input.toml")):  # noqa: B023
                failed.append(": ".join(case))
    sys.exit(f"Not refused rightly within {MAX_SECONDS:g} s and the cap: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
