"""How sure a score is, and whether a change in it is more than chance. The unit is the case, never the sample."""

import math

_Z = 1.959963984540054  # 95% of a normal distribution lies within this many standard deviations.


def interval(score: float, cases: int) -> tuple[float, float]:
    """Wilson's 95% interval. Scores between 0 and 1 vary less than right-or-wrong ones, so for them it errs wide."""
    pull = _Z**2 / cases
    middle = (score + pull / 2) / (1 + pull)
    reach = _Z * math.sqrt((score * (1 - score) + pull / 4) / cases) / (1 + pull)
    return max(0.0, min(score, middle - reach)), min(1.0, max(score, middle + reach))


def sign_test(better: int, worse: int) -> float:
    """The chance of a split this uneven if the change did nothing. For right-or-wrong, it is McNemar's exact test."""
    changed = better + worse
    ways = math.lgamma(changed + 1) - changed * math.log(2)
    tail = (math.exp(ways - math.lgamma(k + 1) - math.lgamma(changed - k + 1)) for k in range(min(better, worse) + 1))
    return min(1.0, 2 * math.fsum(tail))
