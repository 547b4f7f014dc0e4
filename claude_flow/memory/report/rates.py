"""Rates with their intervals, and the one test by which the report compares two of them."""

from math import hypot, sqrt
from statistics import NormalDist

from claude_flow.memory.report.models import Comparison, Direction, Rate

FEWEST_TO_COMPARE = 10
"""Checked runs on each side."""

_Z = NormalDist().inv_cdf(0.975)


def rate(right: int, checked: int) -> Rate:
    if not checked:
        return Rate(right=0, checked=0)
    share, low, high = _wilson(right, checked)
    return Rate(right=right, checked=checked, share=share, low=low, high=high)


def compare(baseline: Rate, subject: Rate) -> Comparison:
    """By Newcombe's interval for a difference, which holds up at rates near 0 and 1."""
    if min(baseline.checked, subject.checked) < FEWEST_TO_COMPARE:
        return Comparison(baseline=baseline, subject=subject, direction="too_few")
    old, old_low, old_high = _wilson(baseline.right, baseline.checked)
    new, new_low, new_high = _wilson(subject.right, subject.checked)
    low = new - old - hypot(new - new_low, old_high - old)
    high = new - old + hypot(new_high - new, old - old_low)
    direction: Direction = "higher" if low > 0 else "lower" if high < 0 else "unclear"
    return Comparison(
        baseline=baseline,
        subject=subject,
        direction=direction,
        difference=new - old,
        low=low,
        high=high,
    )


def _wilson(right: int, checked: int) -> tuple[float, float, float]:
    """The share, and the ends of its 95% interval."""
    share, weight = right / checked, checked + _Z**2
    centre = (right + _Z**2 / 2) / weight
    spread = _Z * sqrt(right * (1 - share) + _Z**2 / 4) / weight
    # At a share of 0 or 1, rounding can put an end just past the share, or outside 0 to 1.
    return share, min(share, max(0, centre - spread)), max(share, min(1, centre + spread))
