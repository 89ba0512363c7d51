"""A report as JSON or as text, with every secret masked."""

import json
from dataclasses import asdict

from bot.evaluation.report import CaseResult, Location, Report
from bot.evaluation.scoring import Rate
from bot.masking import Masker, one_line
from bot.plural import counted

_TABLE_HEADER = "Line  Head      Status      Found  Unmatched  Dollars  Seconds  Repository"
_RATE_WIDTH = 19
_HOW_TO_RESUME = (
    "Unfinished cases are not scored. Once their cause is gone, this command resumes them where they stopped."
)


def as_json(report: Report, mask: Masker) -> str:
    return json.dumps(mask.within(asdict(report)), indent=2)


def as_text(report: Report, mask: Masker) -> str:
    lines = [_TABLE_HEADER]
    for case in report.cases:
        lines.append(_row(case, mask))
        lines += [f"      {one_line(mask(detail))}" for detail in _details(case)]
    lines += ["", *_totals(report, mask), "", *_footnotes(report)]
    return "\n".join(lines)


def _row(case: CaseResult, mask: Masker) -> str:
    found = "-"
    unmatched = "-"
    if case.is_scored:
        found = f"{case.defects_found}/{len(case.defects)}" if case.defects else "clean"
        unmatched = str(sum(not finding.matched for finding in case.findings))
    return (
        f"{case.line:>4}  {case.head[:8]}  {case.status:<10}  {found:>5}  {unmatched:>9}  "
        f"{case.cost_usd:>7.2f}  {case.seconds:>7.1f}  {one_line(mask(case.repo))}"
    )


def _details(case: CaseResult) -> list[str]:
    """What went wrong in a case. These lines stand under its row."""
    details = []
    for defect in case.defects:
        if case.is_scored and not defect.found:
            details.append(f"missed {_where(defect)}")
    for finding in case.findings:
        if not finding.matched:
            details.append(f"unmatched {_where(finding)}: {finding.risk}")
    for removed in case.removed:
        if removed.at_a_defect:
            details.append(f"wrongly removed {_where(removed)}: {removed.risk}")
    return details + case.notes


def _totals(report: Report, mask: Masker) -> list[str]:
    counts = report.counts
    clean = report.clean
    return [
        f"{mask(report.model)}, effort {report.effort}: {counts.scored} of {counted(counts.cases, 'case')} scored, "
        f"${report.cost_usd:.2f} of ${report.budget_usd:.2f} spent",
        f"Recall     {_percent(report.recall)}  {counts.matched} of {counted(counts.defects, 'defect')}",
        f"Precision  {_percent(report.precision)}  {counts.matched} of {counted(counts.findings, 'finding')}",
        f"F1         {_percent(report.f1)}".rstrip(),
        f"Clean changes: {counted(clean.findings, 'finding')}, on {clean.with_findings} of {clean.cases}",
        f"The verifier removed {report.verifier.removed_rightly} rightly (at no labelled defect) "
        f"and {report.verifier.removed_wrongly} wrongly (at one)",
    ]


def _footnotes(report: Report) -> list[str]:
    lines = [
        f"In brackets: the {report.confidence:.0%} confidence interval. "
        f"A finding matches within {counted(report.tolerance, 'line')} of a defect.",
        report.caveat,
    ]
    if report.counts.scored < report.counts.cases:
        lines.append(_HOW_TO_RESUME)
    return lines


def _where(location: Location) -> str:
    return f"{location.path}:{location.start_line}"


def _percent(rate: Rate | None) -> str:
    text = f"{rate.value:>4.0%} ({rate.low:.0%} to {rate.high:.0%})" if rate else "   -"
    return text.ljust(_RATE_WIDTH)
