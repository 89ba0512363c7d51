"""Matches findings to labelled defects by where they stand, and turns the counts into rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from bot.evaluation.cases import Defect
from bot.evaluation.trial import Reported

CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class Rate:
    """A share between 0 and 1, with the ends of its confidence interval."""

    value: float
    low: float
    high: float


def is_at(finding: Reported, defect: Defect, tolerance: int) -> bool:
    """Whether the finding overlaps the defect, or misses it by at most `tolerance` lines."""
    if finding.path != defect.path or finding.side != defect.side:
        return False
    gap = max(finding.start_line - defect.last_line, defect.start_line - finding.last_line)
    return gap <= tolerance


def match(findings: Sequence[Reported], defects: Sequence[Defect], tolerance: int) -> dict[int, int]:
    """Pairs defects with findings. It maps the index of each defect that was found to the index of its finding.

    A finding matches only one defect, and a defect only one finding, so repeats and long quotes gain nothing.
    Taking what ends first, on both sides, gives the most pairs.
    """
    defect_indexes = sorted(range(len(defects)), key=lambda index: defects[index].last_line)
    unmatched = sorted(range(len(findings)), key=lambda index: findings[index].last_line)
    finding_by_defect = {}
    for defect_index in defect_indexes:
        nearby = [index for index in unmatched if is_at(findings[index], defects[defect_index], tolerance)]
        if nearby:
            finding_by_defect[defect_index] = nearby[0]
            unmatched.remove(nearby[0])
    return finding_by_defect


def share(hits: int, count: int) -> Rate | None:
    """`hits` out of `count`, with Wilson's score interval, which stays honest for few cases and at 0 or 100%."""
    if not count:
        return None
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    spread = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return Rate(value=hits / count, low=max(0, centre - spread), high=min(1, centre + spread))


def f1(matched: int, findings: int, defects: int) -> Rate | None:
    """F1 is 2J / (1 + J), where J is the matched share of all findings and defects; so J's interval gives its own."""
    overlap = share(matched, findings + defects - matched)
    if overlap is None:
        return None
    return Rate(value=_f1_of(overlap.value), low=_f1_of(overlap.low), high=_f1_of(overlap.high))


def _f1_of(overlap: float) -> float:
    return 2 * overlap / (1 + overlap)
