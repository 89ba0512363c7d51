"""Matches findings to labelled defects by where they stand, and turns the counts into rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from bot.evaluation.subject import Label, Location
from bot.evaluation.trial import Reported

CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class Rate:
    """A share between 0 and 1, with the ends of its confidence interval."""

    value: float
    low: float
    high: float


def is_at(finding: Reported, label: Label, tolerance: int) -> bool:
    """Whether a place of the finding overlaps one of the label's, or misses it by at most `tolerance` lines."""
    return any(_is_near(found, place, tolerance) for found in finding.places for place in label.places)


def _is_near(one: Location, other: Location, tolerance: int) -> bool:
    if one.path != other.path or one.side != other.side:
        return False
    return max(one.start_line - other.end_line, other.start_line - one.end_line) <= tolerance


def match(findings: Sequence[Reported], labels: Sequence[Label], tolerance: int) -> dict[int, int]:
    """Makes as many pairs as possible. It maps the index of each label that was found to the index of its finding.

    A finding matches only one label, and a label only one finding, so repeats and long quotes gain nothing.
    """
    label_by_finding: dict[int, int] = {}

    def give_a_finding(label: int, tried: set[int]) -> bool:
        """Takes a free finding, or else one whose label can do with another. This is Kuhn's algorithm."""
        nearby = [index for index, finding in enumerate(findings) if is_at(finding, labels[label], tolerance)]
        nearby.sort(key=lambda index: (index in label_by_finding, not is_at(findings[index], labels[label], 0)))
        for index in nearby:
            if index in tried:
                continue
            tried.add(index)
            if index not in label_by_finding or give_a_finding(label_by_finding[index], tried):
                label_by_finding[index] = label
                return True
        return False

    for label in range(len(labels)):
        give_a_finding(label, set())
    return {label: finding for finding, label in label_by_finding.items()}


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
