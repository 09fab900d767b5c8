"""The optima that plans are graded against, as plain arithmetic."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence


def fewest_to_reach(amounts: Iterable[int], needed: int) -> int:
    """Return how few of `amounts` sum to at least `needed`, or one more than there are if all fall short."""
    return bisect.bisect_left([0, *itertools.accumulate(sorted(amounts, reverse=True))], needed)


def fewest_to_sum_to(speeds: Sequence[int], total: int) -> float:
    """Return how few ports of these speeds, each used as often as wanted, sum to `total`, or infinity if none do."""
    unit = math.gcd(total, *speeds)
    steps = [speed // unit for speed in speeds]
    fewest = [0.0]
    for amount in range(1, total // unit + 1):
        fewest.append(1 + min([fewest[amount - step] for step in steps if step <= amount], default=math.inf))
    return fewest[-1]


def fewest_moves(counts: list[int]) -> int:
    """Return how few ports must move so that switches with these port counts differ by at most one.

    Where the ports do not divide evenly, the fullest switches keep the extra ones.
    """
    share, odd = divmod(sum(counts), len(counts))
    return sum(max(0, count - share - (rank < odd)) for rank, count in enumerate(sorted(counts, reverse=True)))
