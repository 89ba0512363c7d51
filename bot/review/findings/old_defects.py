"""Defects that were there before the change. The serious ones are listed apart: they open no item and block nothing."""

from collections.abc import Sequence

from bot.code.change import Change
from bot.code.diff import added_lines, lines_in
from bot.review.findings.finding import Finding, Place, squeezed, worst_first

MOST_LISTED = 10


def is_worth_telling(report: Finding) -> bool:
    return report.is_at_least("high")


def is_written_by(change: Change, place: Place) -> bool:
    """Whether the change wrote or removed these lines. Lines that it only moved or indented are old."""
    if place.side == "base":
        return True
    file = change.files.get(place.path)
    added = sorted(added_lines(file.hunks).intersection(range(place.line, place.end_line + 1))) if file else []
    if not file or not added:
        return False
    texts = {line.new: squeezed(line.text) for line in lines_in(file.hunks) if line.tag == "+"}
    removed = {squeezed(line.text) for each in change.reviewable for line in lines_in(each.hunks) if line.tag == "-"}
    return any(texts[number] and texts[number] not in removed for number in added)


def listed(earlier: Sequence[Finding], new: Sequence[Finding], findings: Sequence[Finding]) -> list[Finding]:
    """`earlier` have been followed to this head. One whose lines were rewritten is the change's own affair now."""
    kept = [defect for defect in earlier if not defect.place.is_rewritten]
    for report in new:
        if not any(report.place.overlaps(defect.place) for defect in kept):
            kept.append(report.replace(suggestion=None, one_click=False, same_as=None))
    items = [finding.place for finding in findings if finding.status == "open"]
    return worst_first(defect for defect in kept if not any(map(defect.place.overlaps, items)))[:MOST_LISTED]
