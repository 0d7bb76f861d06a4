"""The curves from utilization to score that a configuration gives as a `shape`."""

import itertools


def curve_scores(shape: tuple[tuple[int, int], ...]) -> list[int]:
    """Return a curve's score at each percent used, from 0 to 100, given its points."""
    scores = [10 * shape[0][1]] * (shape[0][0] + 1)
    for (left, low), (right, high) in itertools.pairwise(shape):
        # Go's division truncates toward zero, also on a falling segment.
        scores += [
            10 * low + int(10 * (high - low) * step / (right - left)) for step in range(1, right - left + 1)
        ]
    return scores + [10 * shape[-1][1]] * (100 - shape[-1][0])
