"""The best that a plan can do, as plain arithmetic."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence


def fewest_to_reach(amounts: Iterable[int], needed: int) -> int:
    """How many of `amounts` it takes to reach `needed`; one more than there are, if all fall short."""
    return bisect.bisect_left([0, *itertools.accumulate(sorted(amounts, reverse=True))], needed)


def fewest_to_sum_to(speeds: Sequence[int], total: int) -> float:
    """With each speed as often as wanted; infinite if there is no way."""
    unit = math.gcd(total, *speeds)
    steps = [speed // unit for speed in speeds]
    fewest = [0.0]
    for amount in range(1, total // unit + 1):
        fewest.append(1 + min([fewest[amount - step] for step in steps if step <= amount], default=math.inf))
    return fewest[-1]


def fewest_moves(counts: list[int]) -> int:
    """The fullest switches keep the odd ports."""
    share, odd = divmod(sum(counts), len(counts))
    return sum(max(0, count - share - (rank < odd)) for rank, count in enumerate(sorted(counts, reverse=True)))
