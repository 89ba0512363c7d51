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
    value: float
    low: float
    high: float


def is_at(finding: Reported, defect: Defect, tolerance: int) -> bool:
    gap = max(finding.start_line - defect.last_line, defect.start_line - finding.last_line)
    return (finding.path, finding.side) == (defect.path, defect.side) and gap <= tolerance


def match(findings: Sequence[Reported], defects: Sequence[Defect], tolerance: int) -> dict[int, int]:
    """The finding of each found defect, by index. None serves twice, so neither repeats nor long quotes gain.

    Taking what ends first, on both sides, gives the most pairs.
    """
    free = sorted(range(len(findings)), key=lambda index: findings[index].last_line)
    pairs = {}
    for number, defect in sorted(enumerate(defects), key=lambda each: each[1].last_line):
        if near := [index for index in free if is_at(findings[index], defect, tolerance)]:
            pairs[number] = near[0]
            free.remove(near[0])
    return pairs


def share(hits: int, count: int) -> Rate | None:
    """With Wilson's score interval, which stays honest for few cases and at 0 or 100%."""
    if not count:
        return None
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    spread = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return Rate(hits / count, max(0, centre - spread), min(1, centre + spread))


def f1(matched: int, findings: int, defects: int) -> Rate | None:
    """F1 is 2J / (1 + J), where J is the matched share of all findings and defects; so J's interval gives its own."""
    overlap = share(matched, findings + defects - matched)
    return overlap and Rate(*(2 * each / (1 + each) for each in (overlap.value, overlap.low, overlap.high)))
