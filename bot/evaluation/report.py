"""An evaluation's result. The fields of these classes are the keys of its JSON, so none may be renamed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bot.code.source import Side
from bot.evaluation.repositories import Subject
from bot.evaluation.scoring import CONFIDENCE, Rate, f1, is_at, match, share
from bot.evaluation.total import TotalBudget
from bot.evaluation.trial import Reported, Reviewed, Trial
from bot.review.findings.finding import Severity

CAVEAT = (
    "A match by location is only a proxy: a finding on the right lines may be about something else, "
    "and an unlabelled finding may still be true."
)


@dataclass(frozen=True)
class Location:
    path: str
    start_line: int
    end_line: int
    side: Side


@dataclass(frozen=True)
class ScoredDefect(Location):
    found: bool


@dataclass(frozen=True)
class ScoredFinding(Location):
    severity: Severity
    risk: str
    matched: bool


@dataclass(frozen=True)
class RemovedFinding(Location):
    """A finding that the verifier refuted. If it stood at a labelled defect, the verifier was wrong."""

    severity: Severity
    risk: str
    at_a_defect: bool


@dataclass(frozen=True)
class CaseResult:
    line: int  # in the cases file
    repo: str
    base: str
    head: str
    status: Literal["complete", "partial", "unfinished"]
    cost_usd: float
    seconds: float
    defects: list[ScoredDefect]
    findings: list[ScoredFinding]
    removed: list[RemovedFinding]
    notes: list[str]

    @property
    def is_scored(self) -> bool:
        return self.status != "unfinished"

    @property
    def defects_found(self) -> int:
        return sum(defect.found for defect in self.defects)


@dataclass(frozen=True)
class Counts:
    cases: int
    scored: int
    defects: int
    findings: int
    matched: int


@dataclass(frozen=True)
class CleanCounts:
    """What was reported on the changes that have no labelled defect."""

    cases: int
    with_findings: int
    findings: int


@dataclass(frozen=True)
class VerifierCounts:
    removed_rightly: int
    removed_wrongly: int


@dataclass(frozen=True)
class Report:
    status: Literal["complete", "partial"]
    model: str
    effort: str
    tolerance: int
    confidence: float
    counts: Counts
    recall: Rate | None
    precision: Rate | None
    f1: Rate | None
    clean: CleanCounts
    verifier: VerifierCounts
    cost_usd: float
    budget_usd: float
    cases: list[CaseResult]
    caveat: str = CAVEAT

    @property
    def is_complete(self) -> bool:
        """Whether the review of every case is complete."""
        return self.status == "complete"


def score_case(subject: Subject, reviewed: Reviewed, tolerance: int) -> CaseResult:
    """Holds one review against the labels of its case."""
    labels = subject.case.defects
    finding_by_defect = match(reviewed.findings, labels, tolerance)
    defects = [
        ScoredDefect(
            path=label.path,
            start_line=label.start_line,
            end_line=label.last_line,
            side=label.side,
            found=index in finding_by_defect,
        )
        for index, label in enumerate(labels)
    ]
    findings = [
        _scored(finding, matched=index in finding_by_defect.values()) for index, finding in enumerate(reviewed.findings)
    ]
    removed = []
    for finding in reviewed.removed:
        at_a_defect = any(is_at(finding, label, tolerance) for label in labels)
        removed.append(_removed(finding, at_a_defect=at_a_defect))
    return CaseResult(
        line=subject.line,
        repo=subject.case.repo,
        base=subject.base,
        head=subject.head,
        status=reviewed.status,
        cost_usd=round(reviewed.cost_usd, 6),
        seconds=round(reviewed.seconds, 1),
        defects=defects,
        findings=findings,
        removed=removed,
        notes=reviewed.notes,
    )


def _scored(finding: Reported, *, matched: bool) -> ScoredFinding:
    return ScoredFinding(
        path=finding.path,
        start_line=finding.start_line,
        end_line=finding.last_line,
        side=finding.side,
        severity=finding.severity,
        risk=finding.risk,
        matched=matched,
    )


def _removed(finding: Reported, *, at_a_defect: bool) -> RemovedFinding:
    return RemovedFinding(
        path=finding.path,
        start_line=finding.start_line,
        end_line=finding.last_line,
        side=finding.side,
        severity=finding.severity,
        risk=finding.risk,
        at_a_defect=at_a_defect,
    )


def summarize(cases: list[CaseResult], trial: Trial, total: TotalBudget, tolerance: int) -> Report:
    """Adds the cases up. An unfinished case is listed, but counts towards no rate."""
    scored = [case for case in cases if case.is_scored]
    counts = Counts(
        cases=len(cases),
        scored=len(scored),
        defects=sum(len(case.defects) for case in scored),
        findings=sum(len(case.findings) for case in scored),
        matched=sum(case.defects_found for case in scored),
    )
    is_complete = all(case.status == "complete" for case in cases)
    return Report(
        status="complete" if is_complete else "partial",
        model=trial.model.id,
        effort=trial.settings.effort,
        tolerance=tolerance,
        confidence=CONFIDENCE,
        counts=counts,
        recall=_rounded(share(counts.matched, counts.defects)),
        precision=_rounded(share(counts.matched, counts.findings)),
        f1=_rounded(f1(counts.matched, counts.findings, counts.defects)),
        clean=_clean_counts(scored),
        verifier=_verifier_counts(scored),
        cost_usd=round(total.spent, 6),
        budget_usd=total.usd,
        cases=cases,
    )


def _clean_counts(scored: Sequence[CaseResult]) -> CleanCounts:
    clean = [case for case in scored if not case.defects]
    return CleanCounts(
        cases=len(clean),
        with_findings=len([case for case in clean if case.findings]),
        findings=sum(len(case.findings) for case in clean),
    )


def _verifier_counts(scored: Sequence[CaseResult]) -> VerifierCounts:
    removed = [finding for case in scored for finding in case.removed]
    wrongly_removed = [finding for finding in removed if finding.at_a_defect]
    return VerifierCounts(removed_rightly=len(removed) - len(wrongly_removed), removed_wrongly=len(wrongly_removed))


def _rounded(rate: Rate | None) -> Rate | None:
    if rate is None:
        return None
    return Rate(value=round(rate.value, 4), low=round(rate.low, 4), high=round(rate.high, 4))
